"""Which of a visit's ROIs are lesions."""

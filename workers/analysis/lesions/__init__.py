"""Which ROIs are lesions, and which lesion each of them is."""

"""What the training runs of all tasks share."""

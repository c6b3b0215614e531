"""Issued reports, their delivery, and those that an earlier release issued."""

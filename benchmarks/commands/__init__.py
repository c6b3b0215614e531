"""Each command as a user runs it. A module for each group has `rows`, which times it in an empty folder."""

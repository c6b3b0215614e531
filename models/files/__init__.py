"""Model files and their cards, and scoring a case with one."""

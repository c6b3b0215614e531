"""What the console's pages show of one patient."""

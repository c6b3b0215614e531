"""The commands that run a site or work with its patients."""

"""Lining two scans of a head up, and checking the result."""

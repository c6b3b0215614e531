"""Backing a site up while it runs, restoring it, and checking either by hash."""

"""Queries over the whole database, for backups, checks and erasure."""

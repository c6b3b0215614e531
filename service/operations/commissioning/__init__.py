"""Proving an installation: phantoms with known answers go through the running service, and a record is printed."""

"""Fitting the signature and the response model, and validating that procedure."""

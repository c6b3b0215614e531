"""Estimating anatomy by fitting a labelled template to a T1."""

"""Dose grids, dose-volume histograms and isodose volumes."""

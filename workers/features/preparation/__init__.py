"""Bringing an image and its mask onto the grid on which features are computed."""

"""A site's settings, and the clinical rules among them."""

"""What is measured of a lesion at a visit: volume, dose, features, and how its treatment ended."""

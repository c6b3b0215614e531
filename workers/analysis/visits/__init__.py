"""Which scan and which contours make a visit."""

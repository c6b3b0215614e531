"""Receiving DICOM objects, and making them durable."""

"""What reports say, which of them are due, and the DICOM formats that they are written in."""

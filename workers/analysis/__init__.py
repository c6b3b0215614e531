"""Finds a patient's visits, lesions, treatments and measurements. It starts at `pipeline.analyse`."""

"""Learning a network from patients, and validating that procedure."""

"""The commands for outcomes, cohorts, training and models."""

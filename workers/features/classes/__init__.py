"""PyRadiomics' classes of features, a module for each."""

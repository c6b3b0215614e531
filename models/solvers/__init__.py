"""Compiled solvers for small linear models, which a permutation test fits by the hundred thousand."""

"""Disjoint strata or trials: one binomial each, with its own exposure ratio."""

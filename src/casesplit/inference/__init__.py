"""Posteriors, confidence intervals, strata, subgroups and press releases."""

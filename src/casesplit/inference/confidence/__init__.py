"""Confidence intervals and their one-sided tests, one method to a module."""

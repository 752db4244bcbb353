"""Scales, case splits, intervals, result tables, rounding and errors."""

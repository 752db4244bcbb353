"""Designs with the fewest expected cases."""

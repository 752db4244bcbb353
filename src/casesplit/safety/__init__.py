"""Rare events, comparisons of adverse events, and harm bounds."""

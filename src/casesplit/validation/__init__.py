"""Checks of the installed package against published and reference values."""

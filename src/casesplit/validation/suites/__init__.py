"""One module for each area. Its `checks()` yields every comparison with an outside value."""

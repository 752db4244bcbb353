"""Integer bounds, the recursion over them, spending functions and adjusted inference."""

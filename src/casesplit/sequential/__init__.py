"""Integer boundaries, the recursion over them, spending functions and adjusted inference."""

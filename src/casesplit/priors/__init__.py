"""Prior families, and what a prior says."""

"""A plan applied to the interim and final analyses so far: decisions, estimates and conditional power."""

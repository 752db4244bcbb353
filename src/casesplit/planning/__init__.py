"""The plan file, and the searches that turn it into a design."""

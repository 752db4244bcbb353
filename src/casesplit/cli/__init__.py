"""The command line. It holds no statistics."""

"""The rules of a plan's [futility] section."""

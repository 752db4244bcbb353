"""The rules of a plan's [success] section."""

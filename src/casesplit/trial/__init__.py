"""A whole trial: its endpoints and arms, the graph between them, and the record of its looks."""

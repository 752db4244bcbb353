"""HTML and Word reports."""

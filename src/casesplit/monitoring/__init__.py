"""The looks that happened, their decisions and what may follow."""

"""Files and data frames to typed columns, once for every command."""

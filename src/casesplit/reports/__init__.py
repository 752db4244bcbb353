"""Reports, as HTML, Word, PDF and RTF."""

"""Reports and committee packs, as HTML, Word, PDF and RTF."""

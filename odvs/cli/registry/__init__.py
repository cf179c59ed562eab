"""`odvs registry` and `odvs publish`."""

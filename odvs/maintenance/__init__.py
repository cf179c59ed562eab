"""`verify`, `compact`, `gc` and `repair`."""

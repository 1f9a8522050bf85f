"""Users' containers, labels and groups, read into cells and rows."""

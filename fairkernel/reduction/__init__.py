"""The reduction: one solver over cell tables, and the oracles that answer it."""

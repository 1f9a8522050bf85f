"""Fair decisions from a score: cut-offs per group, and the plug-in rule."""

"""The search for subgroups that nobody named."""

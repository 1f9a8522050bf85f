"""Measurements that are not a race between implementations. Each file has `run(options)`, which yields records."""

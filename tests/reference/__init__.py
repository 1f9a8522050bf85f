"""Naive twins: slow, plain, and free of any import from fairkernel."""

"""What the methods share: input, cells, criteria, threads and the logistic solver."""

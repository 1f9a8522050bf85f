"""What is fair: rates, limits, constraints, and the noise in them."""

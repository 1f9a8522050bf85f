"""Influence reweighing: scores, the weight LP, and the loops that use them."""

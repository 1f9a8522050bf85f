"""Changing the training data so that group and label are independent."""

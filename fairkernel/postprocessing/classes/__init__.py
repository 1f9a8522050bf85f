"""Post-processing of several classes: each row gets the class of least expected cost, at prices that make it fair."""

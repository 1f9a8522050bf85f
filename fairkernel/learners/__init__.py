"""A user's learner, made ready to be fitted many times. scikit-learn starts here."""

"""One fair model in one training run: logistic regression, LightGBM or XGBoost."""

"""PredictKube."""

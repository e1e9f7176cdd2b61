"""Inference for any family and any estimator."""

"""Inference on arrays of scores."""

"""Predictions, explanations, drift and the Open Inference Protocol."""

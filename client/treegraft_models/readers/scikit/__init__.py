"""Read a scikit-learn model or pipeline from its attributes, so that a saved one is read in the same way."""

"""ONNX. The graph is run on columns up to its model, and on formulas after it."""

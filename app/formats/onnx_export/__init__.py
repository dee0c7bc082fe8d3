"""Export a trained model as an ONNX graph. Start at `model.write_onnx`."""

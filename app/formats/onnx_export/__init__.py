"""A trained model as an ONNX graph.

`inputs` and `spellings` read a tensor for each feature into the model's matrix, `parts` and `trees` translate
what is computed from it, and `model` adds the outputs. All arithmetic is in double precision.
"""

from app.formats.onnx_export.model import write_onnx

__all__ = ["write_onnx"]

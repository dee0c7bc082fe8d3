"""Running an exported ONNX file with plain onnxruntime."""

import json

import numpy as np
import onnx
import onnxruntime


def open_onnx(content):
    onnx.checker.check_model(content, full_check=True)
    assert onnx.load_from_string(content).ir_version == 8  # which onnxruntime 1.16 loads
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def metadata(session):
    return {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}


def run_onnx(session, rows):
    """The outputs by name, for rows as JSON has them."""
    feeds = {}
    for given in session.get_inputs():
        cells = [row.get(given.name) for row in rows]
        if given.type == "tensor(string)":
            feeds[given.name] = np.array(["" if cell is None else str(cell) for cell in cells], object)[
                :, None
            ]
        else:
            feeds[given.name] = np.array(cells, np.float64)[:, None]
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))

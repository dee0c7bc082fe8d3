"""Files are told apart by content, and a bad one gets a clear refusal."""

import io
import json
import pickle
import zipfile

import joblib
import numpy as np
import pytest
import skops.io
from sklearn.pipeline import make_pipeline

from app.formats.models.read import read_model
from app.platform.errors import TooLarge, UnknownFormat
from app.platform.limits import Limits
from core.errors import InputError
from tests.support.pipelines import NUMBERS, classifier, patients, to_onnx, usual_steps
from treegraft_client import tree_document

SITES = np.array([3, 10, 42])


@pytest.fixture(scope="module")
def model():
    return make_pipeline(usual_steps(), classifier(1)).fit(*patients(size=40))


@pytest.fixture(scope="module")
def members(model):
    archive = zipfile.ZipFile(io.BytesIO(skops.io.dumps(model)))
    return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def onnx_content():
    rows, labels = patients(size=20)
    x = rows[NUMBERS].to_numpy(np.float32)
    steps = usual_steps().transformers[0][1]
    return to_onnx(make_pipeline(steps, classifier(0)).fit(x, labels), x[:1]).SerializeToString()


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_a_tree_document_in_a_file(model):
    content = b"\xef\xbb\xbf\r\n" + json.dumps(tree_document(model)).encode()
    assert len(read_model(content, None, Limits())[0].trees.nodes.roots) == 4


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_told_how_to_export(model, protocol):
    with pytest.raises(UnknownFormat, match=r"pickle.*skops\.io\.dump"):
        read_model(pickle.dumps(model, protocol), None, Limits())


@pytest.mark.parametrize("compress", [0, 1, 9, "zlib", "gzip", "bz2", "lzma", "xz"])
def test_so_is_a_joblib_file(model, compress):
    file = io.BytesIO()
    joblib.dump(model, file, compress=compress)
    with pytest.raises(UnknownFormat, match=r"joblib.*skops\.io\.dump"):
        read_model(file.getvalue(), None, Limits())


@pytest.mark.parametrize("content", [b"", b"hello", zipped({"data.pkl": b"\x80\x04."})])
def test_other_files(content):
    with pytest.raises(UnknownFormat, match="not a model document"):
        read_model(content, None, Limits())


def test_a_long_line_of_commas_is_no_model():
    with pytest.raises(UnknownFormat, match="not a model document"):
        read_model(b"1," * 1_000_000, None, Limits())


def test_an_array_of_pickled_objects_is_not_loaded(members):
    file = io.BytesIO()
    np.save(file, np.array([{}], dtype=object), allow_pickle=True)
    swapped = {
        name: file.getvalue() if name.endswith(".npy") else content for name, content in members.items()
    }
    with pytest.raises(InputError, match=r"damaged.*Object arrays"):
        read_model(zipped(swapped), None, Limits())


@pytest.mark.parametrize("limit", ["unpacked_bytes", "nodes", "columns", "cells", "classes"])
def test_limits(members, limit):
    content = zipped(members, zipfile.ZIP_DEFLATED)
    read_model(content, None, Limits())
    with pytest.raises(TooLarge, match=limit.upper()):
        read_model(content, None, Limits(**{f"max_{limit}": 1}))


def test_a_small_file_of_very_many_categories_is_refused(members):
    file = io.BytesIO()
    np.save(file, np.zeros(100_000, np.int8))
    codes = next(
        name for name in members if name.endswith(".npy") and members[name].endswith(SITES.tobytes())
    )
    with pytest.raises(TooLarge, match="NODES"):
        read_model(
            zipped(members | {codes: file.getvalue()}, zipfile.ZIP_DEFLATED), None, Limits(max_nodes=50_000)
        )


def test_a_compression_that_cannot_be_bounded(members):
    with pytest.raises(InputError, match="ZIP_DEFLATED"):
        read_model(zipped(members, zipfile.ZIP_BZIP2), None, Limits())


def test_files_cut_short(members, onnx_content):
    for content in (zipped(members), onnx_content):
        with pytest.raises(InputError, match="damaged"):
            read_model(content[: len(content) // 2], NUMBERS, Limits())


def test_json_inside_a_string_is_counted(members):
    schema = members["schema.json"].replace(
        b'"content": "true"', b'"content": "[%s0]"' % (b"[]," * 3_000_000)
    )
    with pytest.raises(TooLarge):
        read_model(zipped(members | {"schema.json": schema}, zipfile.ZIP_DEFLATED), None, Limits())

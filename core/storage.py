"""Save and load rows, trained models and their profiles. `core.data.container` describes the file."""

from core.data import codecs as data_codecs
from core.data.container import Container
from core.data.rows import Rows
from core.explain import codecs as explain_codecs
from core.explain.profile import Profile
from core.predictors import codecs as predictor_codecs
from core.predictors.model import Model
from core.sources import codecs as source_codecs

CODECS = [*data_codecs.CODECS, *predictor_codecs.CODECS, *source_codecs.CODECS, *explain_codecs.CODECS]
_CONTAINER = Container(CODECS)


dump_rows = dump_model = dump_profile = _CONTAINER.dump


def load_rows(content: bytes) -> Rows:
    return _CONTAINER.load(content, Rows, "table")


def load_model(content: bytes) -> Model:
    return _CONTAINER.load(content, Model, "model")


def load_profile(content: bytes) -> Profile:
    return _CONTAINER.load(content, Profile, "profile")

"""The model document: a model as JSON, the form in which it enters and leaves the registry."""

from app.formats.tree_document.read import read_document
from app.formats.tree_document.schemas import DocumentFeature, Surrogate, TreeDocument
from app.formats.tree_document.write import write_document, write_feature

__all__ = ["DocumentFeature", "Surrogate", "TreeDocument", "read_document", "write_document", "write_feature"]

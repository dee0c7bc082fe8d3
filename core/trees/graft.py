"""Translate trees into the columns and category codes of another table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.data.rows import match_features
from core.data.schema import UNMATCHED, Feature, match_values
from core.numerics.arrays import Flags, Ints, compiled
from core.trees.nodes import ABSENT, Nodes

NO_CODE = -2
"""The code of a category that the other table lacks. It differs from UNMATCHED, so no row has it."""


class Mapping(NamedTuple):
    """A map from one schema to another. Category c of feature f becomes codes[code_start[f] + c]."""

    columns: Ints  # a column for each feature, or ABSENT
    code_start: Ints
    codes: Ints


def map_schema(features: Sequence[Feature], onto: Sequence[Feature], usable: Flags) -> Mapping:
    """Match features by name, and categories by value. Only the `usable` features of `onto` are matched."""
    columns = match_features(features, onto)
    columns[~np.append(usable, False)[columns]] = ABSENT
    codes = [np.empty(0, np.int32)]
    for feature, column in zip(features, columns.tolist(), strict=True):
        if feature.categories:
            found = match_values(feature.categories, () if column == ABSENT else onto[column].categories)
            codes.append(np.where(found == UNMATCHED, np.int32(NO_CODE), found))
    code_start = np.cumsum([0] + [len(feature.categories) for feature in features], dtype=np.int32)
    return Mapping(columns, code_start, np.concatenate(codes))


def identity_mapping(features: Sequence[Feature]) -> Mapping:
    code_start = np.cumsum([0] + [len(feature.categories) for feature in features], dtype=np.int32)
    codes = np.arange(code_start[-1], dtype=np.int32) - np.repeat(code_start[:-1], np.diff(code_start))
    return Mapping(np.arange(len(features), dtype=np.int32), code_start, codes)


@compiled
def graft(nodes: Nodes, mapping: Mapping) -> Nodes:
    """Return the same trees, for rows in the mapping's second schema."""
    roots, feature, threshold, left, right, missing_left, set_start, set_codes, cover = nodes
    columns, code_start, codes = mapping
    new_feature, new_codes = feature.copy(), set_codes.copy()
    for node in range(len(feature)):
        if feature[node] >= 0:
            new_feature[node] = columns[feature[node]]
            for position in range(set_start[node], set_start[node + 1]):
                new_codes[position] = codes[code_start[feature[node]] + set_codes[position]]
    return Nodes(roots, new_feature, threshold, left, right, missing_left, set_start, new_codes, cover)

"""From a chunk of a log to the arrays that the networks take, through the vocabularies that serving uses."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bidcast import values
from bidcast.features import HOUR, WEEKDAY, Encoder, Features, Inputs, Ints, Side, Vocabulary, single
from bidcast.spec import Auction, Spec


def encode(chunk: pa.Table, encoder: Encoder, spec: Spec, auction: Auction) -> Inputs:
    """One request and one ad for each row. `auction` is for rows with no type, where the spec has none either."""
    default = 2 if (spec.auction or auction) == "second" else 1
    return Inputs(
        _side(chunk, encoder, encoder.request),
        _side(chunk, encoder, encoder.ad),
        np.arange(len(chunk)),
        chunk["floor"].to_numpy().copy(),
        chunk["auction"].fill_null(default).to_numpy() == 2,
    )


def raw_values(chunk: pa.Table, name: str) -> pa.Array:
    """A feature's column, as its vocabulary takes it."""
    if name in (HOUR, WEEKDAY):
        return pc.floor(pc.divide(chunk["time"].combine_chunks(), float(values.QUARTER)))
    return chunk[f"feature.{name}"].combine_chunks()


def _side(chunk: pa.Table, encoder: Encoder, side: Side) -> Features:
    ids = np.empty((len(chunk), len(side.categories)), np.int64)
    for index, name in enumerate(side.categories):
        ids[:, index] = _ids(raw_values(chunk, name), encoder.vocabularies[name])
    numbers = np.empty((len(chunk), len(side.numbers)))
    for index, name in enumerate(side.numbers):
        numbers[:, index] = raw_values(chunk, name).to_numpy(zero_copy_only=False)
    tags, slots = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for index, name in enumerate(side.tags):
        lists = raw_values(chunk, name).fill_null([None])  # As in a request, no list is one missing tag.
        tags.append(_ids(lists.flatten(), encoder.vocabularies[name]))
        slots.append(pc.list_parent_indices(lists).to_numpy() * len(side.tags) + index)
    all_slots = np.concatenate(slots)
    order = all_slots.argsort(kind="stable")
    return Features(ids, single(numbers), np.concatenate(tags)[order], all_slots[order])


def _ids(column: pa.Array, vocabulary: Vocabulary) -> Ints:
    coded = pc.dictionary_encode(column, null_encoding="encode")
    ids: Ints = vocabulary.ids(coded.dictionary.to_pylist())[coded.indices.to_numpy()]
    return ids

"""Scoring a log through the Predictor that serves requests."""

import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from bidcast.features import Features, Inputs
from bidcast.logs.encoding import encode
from bidcast.predictor import Predictor, Scores

_SLICE = 512  # Rows whose activations and curves stay in the processor's cache.


def score_chunk(predictor: Predictor, chunk: pa.Table) -> Iterator[tuple[slice, Scores]]:
    """The scores of a chunk from `read_log`, some rows at a time. A row with no time is as at now, like a request."""
    timed = chunk.set_column(chunk.column_names.index("time"), "time", chunk["time"].fill_null(time.time()))
    inputs = encode(timed, predictor.encoder, predictor.spec, predictor.auction)
    for start in range(0, len(chunk), _SLICE):
        rows = slice(start, min(start + _SLICE, len(chunk)))
        request = _rows(inputs.request, rows, len(predictor.encoder.request.tags))
        ad = _rows(inputs.ad, rows, len(predictor.encoder.ad.tags))
        owner = np.arange(rows.stop - start)
        yield rows, predictor.score(Inputs(request, ad, owner, inputs.floor[rows], inputs.second[rows]))


def _rows(features: Features, rows: slice, tag_features: int) -> Features:
    first = rows.start * tag_features
    tags = slice(*features.tag_slots.searchsorted([first, rows.stop * tag_features]))
    return Features(features.ids[rows], features.numbers[rows], features.tags[tags], features.tag_slots[tags] - first)

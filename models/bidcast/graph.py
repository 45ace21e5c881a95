"""Running the exported graph."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidcast.features import Features, Inputs

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, on import.
import onnxruntime

INPUT_NAMES = [f"{side}_{field}" for side in ("request", "ad") for field in Features._fields]
INPUT_NAMES += ["owner", "floor", "second"]


def flatten(inputs: Inputs) -> tuple[NDArray[Any], ...]:
    """The graph's inputs, in the order of their names."""
    return *inputs.request, *inputs.ad, inputs.owner, inputs.floor.astype(np.float32), inputs.second


class Graph:
    """Its outputs are `mass` [requests, bins] and `rates` [ads, tasks], or the one of them that was trained."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # Cores are used by processes.
        options.enable_mem_pattern = False  # It keeps a plan for every batch shape that it meets.
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._used = [(taken.name, INPUT_NAMES.index(taken.name)) for taken in self._session.get_inputs()]
        self._outputs = [given.name for given in self._session.get_outputs()]

    def run(self, inputs: Inputs) -> dict[str, NDArray[np.float32]]:
        arrays = flatten(inputs)
        outputs = self._session.run(self._outputs, {name: arrays[index] for name, index in self._used})
        return dict(zip(self._outputs, outputs, strict=True))

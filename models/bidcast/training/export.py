"""Exporting both networks as one ONNX graph, and checking it against torch."""

import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from bidcast.errors import BidcastError
from bidcast.features import Features, Inputs
from bidcast.graph import INPUT_NAMES, Graph, flatten
from bidcast.training.response import ResponseNetwork
from bidcast.training.store import Side, Store
from bidcast.training.win_price import WinPriceNetwork

_CHECKED = ((1, 1), (2, 1), (3, 200), (64, 64), (300, 700))  # requests, ads


class Networks(nn.Module):
    """What the graph computes."""

    def __init__(self, win_price: WinPriceNetwork | None, response: ResponseNetwork | None) -> None:
        super().__init__()
        self.win_price, self.response = win_price, response

    @property
    def outputs(self) -> list[str]:
        return ["mass"] * bool(self.win_price) + ["rates"] * bool(self.response)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        request, ad, (owner, floor, second) = Side(*inputs[:4]), Side(*inputs[4:8]), inputs[8:]
        outputs = []
        if self.win_price:
            outputs.append(self.win_price.mass(request, floor, second))
        if self.response:
            outputs.append(self.response.probabilities(request, ad, floor, owner))
        return tuple(outputs)

    @torch.no_grad()
    def run(self, inputs: Inputs) -> dict[str, np.ndarray]:
        """The same call as `Graph.run`."""
        return {name: output.numpy() for name, output in zip(self.outputs, self.eval()(*_tensors(inputs)), strict=True)}


def export(networks: Networks, store: Store) -> bytes:
    """The graph with its weights inside. It must agree with torch on rows of the `store`."""
    example = _draw(store, 5, 7)
    example = example._replace(request=_with_tags(example.request, 11), ad=_with_tags(example.ad, 13))
    requests, ads, request_tags, ad_tags = (torch.export.Dim(name) for name in ("requests", "ads", "rtags", "atags"))
    sizes = [*[requests] * 2, *[request_tags] * 2, *[ads] * 2, *[ad_tags] * 2, ads, requests, requests]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            networks.eval(),
            _tensors(example),
            input_names=INPUT_NAMES,
            output_names=networks.outputs,
            dynamic_shapes=(tuple({0: size} for size in sizes),),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold source paths, which are nobody else's business and would change the model's id.
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        del part.metadata_props[:]
    graph: bytes = model.SerializeToString()
    verify(graph, networks, store)
    return graph


def verify(graph: bytes, networks: Networks, store: Store) -> None:
    loaded = Graph(graph)
    for requests, ads in _CHECKED:
        inputs = _draw(store, requests, ads)
        expected = networks.run(inputs)
        for name, got in loaded.run(inputs).items():
            if got.shape != expected[name].shape or not np.allclose(got, expected[name], rtol=1e-4, atol=1e-10):
                raise BidcastError(
                    f"ONNX Runtime and torch differ on `{name}` for {requests} requests and {ads} ads, "
                    "so no bundle was written"
                )


def _tensors(inputs: Inputs) -> tuple[Tensor, ...]:
    return tuple(torch.tensor(array) for array in flatten(inputs))


def _draw(store: Store, requests: int, ads: int) -> Inputs:
    asked, shown = store.sample(requests), store.sample(ads)
    request, ad = (Features(*map(Tensor.numpy, side)) for side in (asked.request, shown.ad))
    return Inputs(request, ad, np.arange(ads) % requests, asked.floor.double().numpy(), asked.second.numpy())


def _with_tags(features: Features, count: int) -> Features:
    """The exporter fixes any size that is 0 or 1 in its example."""
    return features._replace(tags=np.zeros(count, np.int64), tag_slots=np.zeros(count, np.int64))

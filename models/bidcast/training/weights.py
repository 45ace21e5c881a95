"""A bundle's networks in torch again, for a warm start."""

import io

import msgspec
import numpy as np
import torch
from torch import nn

from bidcast.bundle import Bundle
from bidcast.curve import Bins
from bidcast.features import Encoder
from bidcast.training.export import Networks
from bidcast.training.response import ResponseNetwork
from bidcast.training.win_price import WinPriceNetwork


def pack(networks: Networks) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **{name: tensor.numpy() for name, tensor in networks.state_dict().items()})
    return buffer.getvalue()


class Earlier:
    """An earlier bundle, whose weights carry over to networks with the same or larger vocabularies."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest
        self.known: dict[str, list[str]] = msgspec.json.decode(bundle.vocabularies)
        self._weights = np.load(io.BytesIO(bundle.weights))

    def networks(self, encoder: Encoder) -> Networks:
        market, response = self.manifest.win_price, self.manifest.response
        networks = Networks(
            WinPriceNetwork(encoder, market.settings, Bins(market.bins), market.baseline) if market else None,
            ResponseNetwork(encoder, response.settings, response.heads, response.encoded) if response else None,
        )
        for name, network in networks.named_children():
            self.load(name, network, encoder)
        return networks

    def load(self, name: str, network: nn.Module, encoder: Encoder) -> None:
        """A new value starts as its feature's unknown one, and a new bin as the open bin that it was cut from."""
        source = np.arange(encoder.size)
        first = 2 * len(encoder.vocabularies)
        for feature, vocabulary in encoder.vocabularies.items():
            old = len(self.known[feature])
            source[vocabulary.known] = vocabulary.unknown
            source[vocabulary.known[:old]] = np.arange(first, first + old)
            first += old
        state = {}
        for key, tensor in network.state_dict().items():
            saved = self._weights[f"{name}.{key}"]
            if key in ("embeddings.table", "target_encoding.place") and len(saved):
                saved = saved[source]
            elif key.startswith("output."):
                saved = saved[..., np.arange(tensor.shape[-1]).clip(max=saved.shape[-1] - 1)]
            state[key] = torch.from_numpy(saved)
        network.load_state_dict(state, assign=True)

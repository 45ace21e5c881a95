"""What the peers serve: a plain `torch.onnx.export` of each trained network, with a row in for each row out."""

import logging
import sys
import warnings
from pathlib import Path

import torch
from torch import nn

from bidcast.bundle import Bundle
from bidcast.features import Encoder
from bidcast.graph import INPUT_NAMES
from bidcast.training.store import Side
from bidcast.training.weights import Earlier


class Plain(nn.Module):
    def __init__(self, network: nn.Module, output: str) -> None:
        super().__init__()
        self.network, self.output = network, output

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        request, ad, (floor, second) = Side(*inputs[:4]), Side(*inputs[4:8]), inputs[8:]
        if self.output == "mass":
            return self.network.mass(request, floor, second)
        return self.network.probabilities(request, ad, floor, None)


def export(bundle: Path) -> None:
    """Write mass.onnx and rates.onnx beside the bundle."""
    earlier = Earlier(Bundle.read(bundle))
    encoder = Encoder(earlier.manifest.columns, earlier.known, earlier.manifest.spec.zone)
    networks = earlier.networks(encoder)
    example = [
        torch.tensor(array)
        for side, tags in ((encoder.request, 11), (encoder.ad, 13))
        for array in (*side.encode([{}] * 5)[:2], [0] * tags, [0] * tags)
    ]
    rows, unused, request_tags, ad_tags = map(torch.export.Dim, ("rows", "unused", "rtags", "atags"))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    for output, network, ads in (("mass", networks.win_price, unused), ("rates", networks.response, rows)):
        sizes = [rows, rows, request_tags, request_tags, ads, ads, ad_tags, ad_tags, rows, rows]
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                Plain(network, output).eval(),
                (*example, torch.zeros(5), torch.zeros(5, dtype=torch.bool)),
                bundle.with_name(f"{output}.onnx"),
                input_names=[name for name in INPUT_NAMES if name != "owner"],
                output_names=[output],
                dynamic_shapes=(tuple({0: size} for size in sizes),),
                external_data=False,
                verbose=False,
            )


if __name__ == "__main__":
    export(Path(sys.argv[1]))

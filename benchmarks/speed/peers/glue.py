"""What a user of a general model server writes around the ONNX graphs. All the peers share it.

It is written for speed, and does only what the benchmark's requests need: it has no limits, warnings, deals or
metrics, all of which bidcast pays for.
"""

import json
import os
import zipfile
from collections.abc import Callable
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import onnxruntime
import pycountry
from benchmarks.speed.peers.market import Batch, Market
from benchmarks.speed.peers.messages import Envelope, Priced, Rated, Reply, Request

_NO_BID = "the value or max_bid is under the floor"


class Route(NamedTuple):
    decode: Callable[[bytes], Any]
    answer: Callable[[list], list]
    encode: Callable[[Any], bytes] = msgspec.json.Encoder().encode


def routes(bundle: str) -> dict[str, Route]:
    model = Model(bundle)
    return {
        "predict": Route(msgspec.json.Decoder(Request).decode, model.predict),
        "openrtb": Route(msgspec.json.Decoder(Envelope).decode, model.openrtb),
    }


class Lookup(NamedTuple):
    name: str
    ids: dict[Any, int]
    unknown: int

    def respelled(self, raw: Any) -> int:
        return self.ids.get(str(raw).strip().lower(), self.unknown)


class Side:
    """Turns the features of requests, or of ads, into the graph's inputs."""

    def __init__(self, side: str, columns: list[dict], lookups: dict[str, Lookup]) -> None:
        own = [(column["name"], column["type"]) for column in columns if column["side"] == side]
        self.names = [f"{side}_{part}" for part in ("ids", "numbers", "tags", "tag_slots")]
        self.categories = [
            (name, lookups[name].ids.get, lookups[name].respelled)
            for name, kind in own
            if kind not in ("number", "tags")
        ]
        self.numbers = [name for name, kind in own if kind == "number"]
        self.tags = [lookups[name] for name, kind in own if kind == "tags"]

    def inputs(self, rows: list[dict]) -> dict[str, np.ndarray]:
        ids = [get(raw := row.get(name)) or slow(raw) for row in rows for name, get, slow in self.categories]
        numbers, tags, slots = [], [], []
        if self.numbers:
            numbers = [row.get(name) for row in rows for name in self.numbers]  # None becomes NaN.
        if self.tags:
            for slot, (row, lookup) in enumerate((row, lookup) for row in rows for lookup in self.tags):
                for tag in row.get(lookup.name, (None,)):
                    tags.append(lookup.ids.get(tag) or lookup.respelled(tag))
                    slots.append(slot)
        arrays = (
            np.array(ids, np.int64).reshape(len(rows), len(self.categories)),
            np.array(numbers, np.float32).reshape(len(rows), len(self.numbers)),
            np.array(tags, np.int64),
            np.array(slots, np.int64),
        )
        return dict(zip(self.names, arrays, strict=True))


class Session:
    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.taken = [given.name for given in self.session.get_inputs()]

    def run(self, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self.session.run(None, {name: feed[name] for name in self.taken})


class PlainExport:
    """The price network on a row for each request, and the response network on a row for each candidate."""

    def __init__(self, bundle: Path, tag_features: int) -> None:
        self.mass, self.rates = (Session(bundle.with_name(f"{name}.onnx").read_bytes()) for name in ("mass", "rates"))
        self.tag_features = tag_features

    def run(self, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        owner = feed["owner"]
        paired = {name: feed[name].take(owner, 0) for name in ("request_ids", "request_numbers", "floor", "second")}
        row, feature = np.divmod(feed["request_tag_slots"], self.tag_features)
        held = np.bincount(row, minlength=len(feed["floor"]))
        counts = held[owner]
        at = np.arange(counts.sum()) + (held.cumsum()[owner] - counts.cumsum()).repeat(counts)
        paired["request_tags"] = feed["request_tags"][at]
        paired["request_tag_slots"] = np.arange(len(owner)).repeat(counts) * self.tag_features + feature[at]
        return self.mass.run(feed) + self.rates.run(feed | paired)


class Model:
    def __init__(self, bundle: str) -> None:
        with zipfile.ZipFile(bundle) as archive:
            manifest, known = (json.loads(archive.read(name)) for name in ("manifest.json", "vocabularies.json"))
            borrowed = Session(archive.read("graph.onnx")) if os.environ.get("GRAPH") == "bidcast" else None
        self.id, self.currency = manifest["model"], manifest["spec"]["currency"]
        self.zone = ZoneInfo(manifest["spec"]["timezone"])
        self.market, self.grid = Market(manifest["win_price"]["bins"]), manifest["win_price"]["grid"]
        self.grid_array = np.array(self.grid)
        lookups = _lookups(manifest["columns"], known)
        self.request, self.ad = (Side(side, manifest["columns"], lookups) for side in ("request", "ad"))
        self.graphs = borrowed or PlainExport(Path(bundle), len(self.request.tags))

    def predict(self, requests: list[Request]) -> list[Reply]:
        for request in requests:
            when = datetime.fromtimestamp(request.time, self.zone)
            request.features["time.hour"], request.features["time.weekday"] = when.hour, when.isoweekday()
        ads = [ad for request in requests for ad in request.candidates]
        owner = np.arange(len(requests)).repeat([len(request.candidates) for request in requests])
        floor = np.array([request.floor for request in requests])
        second = np.array([request.auction == "second" for request in requests])
        feed = {
            **self.request.inputs([request.features for request in requests]),
            **self.ad.inputs([ad.features for ad in ads]),
            "owner": owner,
            "floor": floor.astype(np.float32),
            "second": second,
        }
        mass, rates = self.graphs.run(feed)
        batch = Batch(self.market, mass, floor)
        scored = iter(self._candidates(ads, rates, batch, owner, second))
        markets = batch.mean().tolist(), batch.median().tolist(), batch.curve(self.grid_array).tolist()
        return [
            Reply(
                *(request.id, self.id, self.currency, request.auction, request.floor, mean, median),
                {"bid": self.grid, "win_probability": curve},
                list(islice(scored, len(request.candidates))),
            )
            for request, mean, median, curve in zip(requests, *markets, strict=True)
        ]

    def openrtb(self, envelopes: list[Envelope]) -> list[dict]:
        replies = iter(self.predict([flat for envelope in envelopes for flat in envelope.flatten()]))
        return [
            {"id": sent.id, "model": self.id, "currency": self.currency, "imps": list(islice(replies, len(sent.imp)))}
            for sent in (envelope.request for envelope in envelopes)
        ]

    def _candidates(self, ads: list, rates: np.ndarray, batch: Batch, owner: np.ndarray, second: np.ndarray) -> list:
        """In the benchmark's batches every ad has a value, or none has."""
        ids, (click, install) = [ad.id for ad in ads], rates.T
        if ads[0].value is None:
            return list(map(Rated, ids, click.tolist(), install.tolist()))
        worth = [ad.value for ad in ads]
        value = np.array([each.click for each in worth]) * click + np.array([each.install for each in worth]) * install
        value = 1000 * value + np.array([each.cpm for each in worth])
        bids = batch.bids(owner, value, np.minimum(value, [ad.max_bid for ad in ads]), second[owner])
        priced = list(map(Priced, ids, *np.array([click, install, value, *bids]).tolist()))
        for index in np.flatnonzero(np.isnan(bids[0])).tolist():
            priced[index].reason = _NO_BID
        return priced


def _lookups(columns: list[dict], known: dict[str, list[str]]) -> dict[str, Lookup]:
    """Ids as the graph was trained with them. A short list also gets the spellings that requests use."""
    categories = [column for column in columns if column["type"] != "number"]
    lookups, first = {}, 2 * len(categories)
    for index, column in enumerate(categories):
        values = known[column["name"]]
        ids = dict(zip(values, range(first, first + len(values)), strict=True))
        first += len(values)
        if len(values) < 300:
            ids |= {int(value) if value.isdigit() else value.upper(): found for value, found in ids.items()}
        if column["type"] == "country":
            ids |= {place.alpha_3: ids[place.alpha_2] for place in pycountry.countries if place.alpha_2 in ids}
        lookups[column["name"]] = Lookup(column["name"], ids | {None: len(categories) + index}, index)
    return lookups

"""Paths into an OpenRTB request, such as `user.data[].segment[].id`, and the standard features."""

import re
from collections.abc import Iterable
from typing import Any, TypedDict, Union

Step = str | int | None  # a key, an index, or None for every item
Path = tuple[Step, ...]

_PATH = re.compile(r"[^.\[\]\s]+(\[\d*\])*(\.[^.\[\]\s]+(\[\d*\])*)*")
_STEP = re.compile(r"([^.\[\]]+)|\[(\d*)\]")

# OpenRTB 2.6 moved these out of `ext`. A path to either place reads both.
_MOVED: list[tuple[Path, Path]] = [
    ((parent, name), (parent, "ext", name))
    for parent, name in [
        ("regs", "gdpr"),
        ("regs", "us_privacy"),
        ("user", "consent"),
        ("user", "eids"),
        ("source", "schain"),
    ]
]


def parse(path: str) -> list[Path]:
    """The places that a path stands for, in the order to try them."""
    if not _PATH.fullmatch(path):
        raise ValueError('expected a path such as "site.domain", "imp.banner.format[0].h" or "user.data[].id"')
    steps: Path = tuple(key or (int(index) if index else None) for key, index in _STEP.findall(path))
    for pair in _MOVED:
        for here, there in (pair, pair[::-1]):
            if steps[: len(here)] == here:
                return [steps, there + steps[len(here) :]]
    return [steps]


def find(node: Any, path: Path) -> Any:
    """What is at `path`, or None. A single value counts as a list of one, and a key on a list reads every item."""
    done = 0
    for step in path:
        if type(node) is dict and type(step) is str:
            node = node.get(step)
            if node is None:
                return None
        elif type(node) is not list:
            if step:
                return None
        elif type(step) is int:
            node = node[step] if step < len(node) else None
        else:
            rest = path[done + (step is None) :]
            return [leaf for item in node for leaf in as_list(find(item, rest)) if leaf is not None]
        done += 1  # noqa: SIM113 (enumerate costs more than the step)
    return node


def shape(wanted: Iterable[Path]) -> Any:
    """A type for msgspec that takes any JSON, and builds only the parts of it that lie on the `wanted` paths."""
    below: dict[str, list[Path]] = {}
    for path in wanted:
        keys = tuple(step for step in path if type(step) is str)
        if not keys:
            return Any
        below.setdefault(keys[0], []).append(keys[1:])
    fields = TypedDict("fields", {key: shape(rest) for key, rest in below.items()}, total=False)  # type: ignore[misc]
    scalar = str | int | float | bool | None
    return Union[fields, list[Union[fields, list[Any], scalar]], scalar]  # noqa: UP007


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [] if value is None else [value]


def _feature(kind: str, *openrtb: str) -> dict[str, object]:
    return {"type": kind, "openrtb": openrtb}


# Nothing here identifies a person: no address, user or device id, user agent, page URL, coordinates or segment.
STANDARD_FEATURES = {
    "domain": _feature("domain", "site.domain", "app.bundle", "dooh.domain", "site.page", "app.domain"),
    "publisher": _feature("category", "site.publisher.id", "app.publisher.id", "dooh.publisher.id"),
    "categories": _feature("tags", "site.cat", "app.cat"),
    "placement": _feature("category", "imp.tagid"),
    "formats": _feature("tags", "imp.$formats"),
    "width": _feature("category", "imp.banner.w", "imp.banner.format[0].w", "imp.video.w"),
    "height": _feature("category", "imp.banner.h", "imp.banner.format[0].h", "imp.video.h"),
    "position": _feature("category", "imp.banner.pos", "imp.video.pos"),
    "interstitial": _feature("category", "imp.instl"),
    "device_type": _feature("category", "device.devicetype"),
    "os": _feature("category", "device.os"),
    "connection": _feature("category", "device.connectiontype"),
    "language": _feature("category", "device.language"),
    "country": _feature("country", "device.geo.country", "user.geo.country"),
}

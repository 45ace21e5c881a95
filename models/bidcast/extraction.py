"""Flattening an OpenRTB impression into features, for serving and for training alike."""

from typing import Any

from bidcast import paths, values
from bidcast.spec import Spec

_FORMATS = ("banner", "video", "audio", "native")
_SCALARS = frozenset((str, int, float, bool))


class Extractor:
    def __init__(self, spec: Spec) -> None:
        self._features = [
            (name, feature.type, [_rooted(place) for path in feature.openrtb for place in paths.parse(path)])
            for name, feature in spec.features.items()
            if feature.openrtb
        ]
        self.names = [name for name, _, _ in self._features]
        self.paths: list[paths.Path] = []  # all that is read, from the request's root
        for root, path in (place for _, _, places in self._features for place in places):
            if root == "formats":
                self.paths += [("imp", offered, "id") for offered in _FORMATS]
            else:
                self.paths.append(path if root == "request" else ("imp", *path))

    def features(self, request: dict[str, Any], imp: dict[str, Any]) -> dict[str, Any]:
        """Each feature's raw value, from the first of its paths that holds one of the right kind."""
        found = {}
        for name, kind, places in self._features:
            for root, path in places:
                if root == "formats":
                    value: Any = [offered for offered in _FORMATS if imp.get(offered) is not None]
                else:
                    value = paths.find(request if root == "request" else imp, path)
                if type(value) is not int and value is not None:
                    value = _usable(value, kind)
                if value is not None:
                    found[name] = value
                    break
        return found


def _rooted(path: paths.Path) -> tuple[str, paths.Path]:
    """`imp.` reads the impression that is being answered; `imp[]` and `imp[0]` read the request's list."""
    if path == ("imp", "$formats"):
        return "formats", ()
    return ("imp", path[1:]) if path[0] == "imp" and len(path) > 1 and type(path[1]) is str else ("request", path)


def _usable(value: Any, kind: str) -> Any:
    """An exchange's oddity is a missing value, not an error."""
    if type(value) is list:
        items = [item for item in value if type(item) in _SCALARS and item != ""]
        if kind == "tags" or not items:
            return items or None
        value = items[0]
    if type(value) is dict or (type(value) is str and not value.strip()):
        return None
    if kind == "number":
        try:
            return values.number(value)
        except ValueError:
            return None
    return value

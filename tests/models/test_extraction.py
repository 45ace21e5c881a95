import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidcast.extraction import Extractor
from bidcast.spec import Spec


def extract(kind, paths, request, imp=None):
    spec = Spec.model_validate({"request": {"f": {"type": kind, "openrtb": paths}}})
    return Extractor(spec).features(request, imp or {}).get("f")


SEGMENTS = "user.data[].segment[].id"


@pytest.mark.parametrize(
    ("kind", "paths", "request_", "expected"),
    [
        ("category", ["a.b", "c"], {"a": {"b": 0}, "c": 1}, 0),
        ("category", ["a.b", "c"], {"a": {"b": " "}, "c": 1}, 1),
        ("category", ["a.b", "c"], {"a": {"b": {"d": 2}}, "c": 1}, 1),
        ("category", ["a.b", "c"], {"a": None, "c": 1}, 1),
        ("category", "a.b", {"a": "text"}, None),
        ("category", "a[1].b", {"a": [{"b": 1}, {"b": 2}]}, 2),
        ("category", "a[1].b", {"a": {"b": 1}}, None),
        ("category", "a[0].b", {"a": {"b": 1}}, 1),
        ("category", "a[0].b", {"a": []}, None),
        ("category", "a", {"a": [None, "x", "y"]}, "x"),
        ("number", "a", {"a": "1.5"}, 1.5),
        ("number", ["a", "b"], {"a": "high", "b": 2}, 2),
        (
            "tags",
            SEGMENTS,
            {"user": {"data": [{"segment": [{"id": 1}, {}]}, None, {"segment": {"id": "b"}}]}},
            [1, "b"],
        ),
        ("tags", ["a", "b"], {"a": [], "b": ["x", None, {}]}, ["x"]),
        ("category", "regs.gdpr", {"regs": {"ext": {"gdpr": 1}}}, 1),
        ("category", "regs.ext.gdpr", {"regs": {"gdpr": 0}}, 0),
        ("tags", "user.eids[].source", {"user": {"ext": {"eids": [{"source": "s"}]}}}, ["s"]),
    ],
)
def test_a_feature_is_the_first_usable_value_on_its_paths(kind, paths, request_, expected):
    assert extract(kind, paths, request_) == expected


def test_imp_is_the_impression_being_answered_unless_it_is_indexed():
    request = {"imp": [{"tagid": "a"}, {"tagid": "b", "banner": {}, "video": {}, "audio": None}]}
    found = [extract("tags", path, request, request["imp"][1]) for path in ("imp.tagid", "imp[0].tagid", "imp[].tagid")]
    assert found == ["b", "a", ["a", "b"]]
    assert extract("tags", "imp.$formats", request, request["imp"][1]) == ["banner", "video"]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3)
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner))
STEPS = st.lists(st.sampled_from([".a", ".b", "[]", "[0]", "[1]"]), max_size=4)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(["category", "number", "tags"]), STEPS, JSON)
def test_any_json_gives_a_value_of_the_right_kind_or_none(kind, steps, content):
    found = extract(kind, "a" + "".join(steps), {"a": content})
    items = found if kind == "tags" and isinstance(found, list) else [found]
    assert found is None or all(isinstance(item, str | int | float) for item in items)
    assert found is None or kind != "number" or math.isfinite(found)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 2), JSON, st.booleans()), max_size=3))
def test_a_planted_value_is_found_whatever_lies_beside_it(levels):
    node, path = "planted", ""
    for index, oddity, unwrapped in levels:
        listed = node if unwrapped and not index else [oddity] * index + [node]
        node, path = {"a": listed, "b": oddity}, f".a[{index}]{path}"
    assert extract("category", "top" + path, {"top": node}) == "planted"

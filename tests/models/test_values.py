import math
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidcast import values


@pytest.mark.parametrize(
    ("fold", "spellings", "meaning"),
    [
        (values.category, [300, "300", 300.0, "300.0", " 300.00 "], "300"),
        (values.category, ["007", " 007"], "007"),
        (values.category, [9007199254740993, "9007199254740993", "9007199254740993.0"], "9007199254740993"),
        (values.category, ["1.10"], "1.10"),
        (values.category, [True, "TRUE", 1, "1.0"], "1"),
        (values.category, [" iOS\t", "IOS"], "ios"),
        (values.category, ["None"], "none"),
        (values.category, ["null"], "null"),
        (values.category, [None, "", "  ", math.nan], None),
        (values.domain, ["News.example", "www.news.example.", "news.example:8080/a", "//news.example"], "news.example"),
        (values.domain, ["https://ann:pw@www.news.example:443/a?b=//c#d", "news.example?u=http://x"], "news.example"),
        (values.domain, ["m.news.example"], "m.news.example"),
        (values.domain, [1234567, "1234567"], "1234567"),
        (values.domain, [None, "", "https://"], None),
        (values.country, ["DE", "deu", " DEU "], "de"),
        (values.country, ["GB", "GBR", "UK"], "gb"),
        (values.country, ["NA", "NAM"], "na"),
        (values.country, [None, ""], None),
    ],
)
def test_every_spelling_of_a_value_has_one_meaning(fold, spellings, meaning):
    assert [fold(spelling) for spelling in spellings] == [meaning] * len(spellings)


@settings(derandomize=True, deadline=None)
@given(st.text() | st.integers() | st.floats() | st.from_regex(r"-?\d+\.0+ ?", fullmatch=True))
def test_a_stored_category_means_itself(value):
    assert values.category(values.category(value)) == values.category(value)


def test_tags_are_a_list_or_text_with_commas_or_one_value():
    assert [values.tags(given) for given in (["a", "b,c"], "a,b", 7)] == [["a", "b,c"], ["a", "b"], [7]]


def test_a_number_may_be_text_and_is_missing_when_empty():
    assert [values.number(given) for given in (" 1.5 ", "1e3", 2, True)] == [1.5, 1000, 2, 1]
    assert all(math.isnan(values.number(given)) for given in (None, "", " "))


@pytest.mark.parametrize("given", ["many", "inf", "nan", "1e999", 10**400, [1]], ids=lambda given: str(given)[:8])
def test_what_is_not_a_finite_number_is_refused(given):
    with pytest.raises(ValueError, match="number"):
        values.number(given)


@pytest.mark.parametrize(
    ("zone", "seconds", "hour", "weekday"),
    [
        ("UTC", 0, "00", "4"),  # 1 January 1970 was a Thursday.
        ("America/New_York", 0, "19", "3"),
        ("Asia/Kathmandu", 1_767_226_499, "05", "4"),  # 00:14:59 UTC, at +5:45
        ("Asia/Kathmandu", 1_767_226_500, "06", "4"),
        ("Europe/Berlin", 1_782_864_000, "02", "3"),  # 1 July 2026, in summer time
    ],
)
def test_hour_and_weekday_are_local(zone, seconds, hour, weekday):
    found = [values.fold(kind, ZoneInfo(zone))(seconds // values.QUARTER) for kind in ("hour", "weekday")]
    assert found == [hour, weekday]

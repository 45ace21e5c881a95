"""A commented spec, guessed from a log."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from bidcast import paths
from bidcast.logs import names
from bidcast.logs.roles import Roles
from bidcast.logs.sample import Sample, take_sample
from bidcast.logs.verdicts import Judge, Verdict
from bidcast.spec import Outcome, column_key

_CURRENCY_NAMES = ("currency", "cur", "currencycode")


def draft_spec(logs: Sequence[Path], header: Sequence[str] = ()) -> str:
    """`header` names the columns of text files that have no header."""
    sample = take_sample(logs, header)
    roles = Roles(sample)
    judge = Judge(roles, sample.whole)
    verdicts = {
        name: judge.verdict(name, column)
        for name, column in sample.columns.items()
        if name not in roles.columns.values()
    }
    rows = len(next(iter(sample.columns.values())))
    sections = [
        [f"# Guessed from {'all' if sample.whole else 'a sample of'} {rows:,} rows of the log. Read it through once."],
        list(_settings(sample, roles)),
        list(_columns(roles)),
        ["[request]  # known from the bid request; both models see these", *_features(verdicts, roles, ad=False)],
        [
            "[ad]  # known for each candidate ad; only the response model sees these",
            *_features(verdicts, roles, ad=True),
        ],
        list(_left_out(verdicts)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _settings(sample: Sample, roles: Roles) -> Iterator[str]:
    own, of_floors = _currencies(sample, roles)
    currency = [*own, *of_floors, "USD"][0]
    if own[1:]:
        yield _line("currency", currency, f"CHECK: the log mixes {', '.join(own)}; convert its prices to one currency")
    else:
        yield _line("currency", currency, "CHECK: " * (not own) + "all prices are CPM in this currency")
    for other in sorted(set(of_floors) - {currency}):
        yield f"# rates.{other} = 1.0  # CHECK: some floors are in {other}; give what one is worth in {currency}"
    if auction := roles.auction():
        yield _line("auction", auction[0], f"for rows and requests that do not say; {auction[1]}")
    if "time" in roles.columns:
        yield _line("timezone", "UTC", "for the hour and the weekday, and for times without an offset")
    if roles.time_format:
        yield _line("time_format", roles.time_format, "how the times are written")
    elif roles.time_fault:
        yield "# " + _line("time_format", "%d/%m/%Y %H:%M", f"CHECK: {roles.time_fault}")
    if {"time", "install"} <= roles.columns.keys():
        yield "# " + _line("install_window", "1d", "how late an install can come; newer rows do not train installs")
    if "request" in roles.columns:
        yield _line("standard_features", True, f"from each raw request: {', '.join(paths.STANDARD_FEATURES)}")
    if sample.header:
        yield _line("header", sample.header, "the files have no header; rename these here and below")


def _currencies(sample: Sample, roles: Roles) -> tuple[list[str], list[str]]:
    """Those that a column of the log names, and those that its raw requests name for floors; the commonest first."""
    own = [column for name, column in sample.columns.items() if names.compact(name) in _CURRENCY_NAMES]
    requests = [sample.columns[roles.columns["request"]]] if "request" in roles.columns else []
    code = "(?P<code>[A-Za-z]{3})"
    return _codes(own, rf"^\s*{code}\s*$"), _codes(requests, rf'"bidfloorcur"\s*:\s*"{code}"')


def _codes(columns: list[pa.Array], pattern: str) -> list[str]:
    found = (code for column in columns for code in pc.extract_regex(column, pattern).flatten()[0].to_pylist())
    return [code for code, _ in Counter(code.upper() for code in found if code).most_common(20)]


def _columns(roles: Roles) -> Iterator[str]:
    yield "[columns]  # the log's names for the standard columns, where they differ"
    same = [role for role, name in roles.columns.items() if column_key(name) == role]
    if same:
        yield f"# Under their standard names: {', '.join(same)}."
    for role, name in roles.columns.items():
        if role not in same:
            usual = names.compact(name) in names.USUAL[role]
            yield _line(role, name, "" if usual else "CHECK: a guess, since it holds 1 and 0")
    for role in roles.disowned:
        yield _line(role, "", "the log's column of this name holds something else")
    if roles.columns.keys().isdisjoint(get_args(Outcome)):
        yield '# CHECK: no outcome was recognised, and training needs one. Name it here, as in click = "tapped".'
    elif "bid" in roles.columns and roles.columns.keys().isdisjoint({"won", "loss_code"}):
        yield "# CHECK: with no `won` column every row is a win. If some bids lost, name the column that says so."


def _features(verdicts: dict[str, Verdict], roles: Roles, ad: bool) -> Iterator[str]:
    for name, verdict in verdicts.items():
        # A column with the name of a standard feature fills that feature in, and so needs no line.
        standard = "request" in roles.columns and column_key(name) in paths.STANDARD_FEATURES
        if verdict.type and verdict.ad == ad and not standard:
            yield _line(name, verdict.type, verdict.reason)


def _left_out(verdicts: dict[str, Verdict]) -> Iterator[str]:
    if lines := [f"#   {_key(name)}: {verdict.reason}" for name, verdict in verdicts.items() if not verdict.type]:
        yield from ["# Left out:", *lines]


def _line(key: str, value: object, comment: str) -> str:
    setting = f"{_key(key)} = {_toml(value)}"
    return f"{setting:<34}  # {comment}" if comment else setting


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: object) -> str:
    """JSON's strings, lists and truth values are TOML's too, but for the one control character that it leaves bare."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

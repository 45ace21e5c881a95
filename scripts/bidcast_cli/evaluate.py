"""Score a bundle on a log, replay its bids, and compare it with another."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import nullcontext
from pathlib import Path

from bidcast import limits
from bidcast.errors import BidcastError

WORSE = 3  # The exit status of a failed gate. A user's mistake is 1, and a bad option 2.


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="a model from `bidcast train`")
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="files, folders or patterns")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write the figures, as one offline page")
    gate = parser.add_argument_group("comparing", f"Exits with status {WORSE} if BUNDLE is significantly worse.")
    gate.add_argument("--against", type=Path, metavar="OTHER", help="the bundle that BUNDLE would replace")
    gate.add_argument(
        "--tolerance", type=amount, default=0.0, metavar="PERCENT", help="let a loss be this much higher (default 0)"
    )
    replay = parser.add_argument_group("replay", "By default an impression is worth twice the mean price in training.")
    for name, what in {"cpm": "a thousand impressions are", "click": "a click is", "install": "an install is"}.items():
        replay.add_argument(f"--value-{name}", type=amount, metavar="AMOUNT", help=f"what {what} worth")
    replay.add_argument("--as-first-price", action="store_true", help="replay second-price auctions as first price too")


def amount(text: str) -> float:
    if not 0 <= float(text) <= limits.PRICE:
        raise ArgumentTypeError(f"{text}: expected a number from 0 to {limits.PRICE:g}")
    return float(text)


def run(options: Namespace) -> int:
    import msgspec

    from bidcast.atomic import replacing
    from bidcast.evaluation import tables
    from bidcast.evaluation.evaluate import Evaluation
    from bidcast.logs.files import find_files
    from bidcast.predictor import Predictor
    from bidcast.wire import Value

    predictor, against = Predictor.load(options.bundle), options.against and Predictor.load(options.against)
    logs, page = find_files(options.logs), options.report
    if page and page.exists() and any(map(page.samefile, [options.bundle, options.against or options.bundle, *logs])):
        raise BidcastError(f"{page}: is one of the inputs; give another name to --report")
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise BidcastError(f"{page}: the name should end in .html")
    amounts = (options.value_cpm, options.value_click, options.value_install)
    value = Value(*(given or 0.0 for given in amounts)) if amounts != (None, None, None) else None
    with replacing(page) if page else nullcontext() as draft:
        evaluation = Evaluation(
            predictor,
            logs,
            against,
            value=value,
            as_first_price=options.as_first_price,
            tolerance=options.tolerance / 100,
        )
        if draft:
            from bidcast.evaluation.report import render  # matplotlib takes longer to import than a small log to score.

            draft.write_text(render(evaluation), encoding="utf-8")
    results = evaluation.results
    print(msgspec.json.format(msgspec.json.encode(results)).decode() if options.json else tables.describe(results))
    return WORSE if results.worse else 0

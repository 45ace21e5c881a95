"""The closing summary of a training run."""

from bidcast.bundle import Manifest


def describe(manifest: Manifest) -> str:
    lines = [f"model {manifest.model}"]
    market = manifest.win_price
    for title, model in (("win price", market), (" and ".join(manifest.tasks), manifest.response)):
        if model is None:
            continue
        lines += ["", title, f"  {model.rows:>12,} rows used"]
        lines += [f"  {rows:>12,} left out: {reason}" for reason, rows in model.left_out.items()]
        lines += [f"  {score:>12.4f} validation {name}" for name, score in model.validation.items()]
        if market and model is market:
            lines.append(f"  {' and '.join(market.auctions)} price, up to {market.top:g} {manifest.spec.currency}")
            lines += ["  wins_only: the log has no lost auction, so the market may look too cheap"] * market.wins_only
    return "\n".join(lines + [""] * bool(manifest.notes) + [f"note: {note}" for note in manifest.notes])

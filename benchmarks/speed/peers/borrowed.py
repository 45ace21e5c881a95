"""bidcast's own Predictor in place of the glue: it shows how much of a difference is the server's."""

from benchmarks.speed.peers.glue import Route

from bidcast import Predictor, wire
from bidcast.predictor import parse_request


def routes(bundle: str) -> dict[str, Route]:
    return {"predict": Route(lambda body: parse_request(bytes(body)), Predictor.load(bundle).answer, wire.encode)}

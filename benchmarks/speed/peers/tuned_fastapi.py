"""FastAPI made fast: async routes, and bytes in and out with no pydantic."""

import os

from benchmarks.speed.peers.glue import Route, routes
from fastapi import FastAPI, Request, Response

app = FastAPI()


def add(name: str, route: Route) -> None:
    @app.post(f"/v1/{name}")
    async def handle(request: Request) -> Response:
        reply = route.answer([route.decode(await request.body())])[0]
        return Response(route.encode(reply), media_type="application/json")


for named in routes(os.environ["BUNDLE"]).items():
    add(*named)

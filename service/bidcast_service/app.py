"""The FastAPI app: every route but the two that predict, which the router hands to the batcher."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from bidcast import wire
from bidcast.errors import RequestError
from bidcast_service import openapi, outcomes
from bidcast_service.batcher import Batcher
from bidcast_service.description import ModelDescription
from bidcast_service.exposition import Exposition
from bidcast_service.metrics import Metrics, Recorder


def create_app(
    batcher: Batcher, metrics: Metrics, recorder: Recorder, stopping: Callable[[], bool], guarded: bool
) -> FastAPI:
    app = FastAPI(
        title="bidcast",
        summary="Win-price, click and install predictions, and the bid that earns the most.",
        version=version("bidcast"),
        openapi_url=None,  # Served below, since its examples follow the model.
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @app.get("/v1/model", summary="Describe the model")
    async def model() -> ModelDescription:
        return ModelDescription.of(batcher.predictor)

    @app.post("/v1/outcomes", include_in_schema=False)
    async def report(request: Request) -> Response:
        try:
            pairs = outcomes.pairs(await request.body())
        except RequestError as error:
            raise HTTPException(error.status, error.detail) from None
        for event, own in pairs.items():
            recorder.outcomes(event, own)
        return _json(outcomes.Counted(**{event: len(own) for event, own in pairs.items()}))

    @app.get("/healthz", summary="Whether the worker is alive")
    async def healthz() -> dict[str, str]:
        return {"status": "alive"}

    @app.get("/readyz", summary="Whether to send traffic", responses={503: {"description": "Shutting down"}})
    async def readyz() -> dict[str, str]:
        if stopping():
            raise HTTPException(503, "shutting down")
        return {"status": "ready", "model": batcher.predictor.manifest.model}

    @app.get("/metrics", summary="Prometheus metrics, over all workers", response_class=Response)
    async def scrape() -> Response:
        return Response(generate_latest(Exposition(metrics)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/openapi.json", include_in_schema=False)
    async def document() -> Response:
        return _json(openapi.document(app.openapi(), batcher.predictor, guarded))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return get_swagger_ui_html(openapi_url="openapi.json", title="bidcast")

    app.openapi()  # FastAPI keeps the result. Built on demand, it would hold up the predictions.
    return app


def _json(reply: object) -> Response:
    return Response(wire.encode(reply), media_type="application/json")

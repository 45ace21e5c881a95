"""FastAPI as tutorials write it: a plain `def` route with pydantic models in and out. The glue is the same fast one."""

import os
from typing import Any

import msgspec
from benchmarks.speed.peers.glue import Model
from fastapi import FastAPI
from pydantic import BaseModel


class Value(BaseModel):
    cpm: float = 0.0
    click: float = 0.0
    install: float = 0.0


class Candidate(BaseModel):
    id: str
    features: dict[str, Any]
    value: Value | None = None
    max_bid: float = float("inf")


class Request(BaseModel):
    id: str
    time: float
    auction: str
    floor: float
    features: dict[str, Any]
    candidates: list[Candidate]


class Scored(BaseModel):
    id: str
    p_click: float
    p_install: float
    value: float | None = None
    bid: float | None = None
    win_probability: float | None = None
    expected_cost: float | None = None
    expected_surplus: float | None = None
    reason: str | None = None


class Reply(BaseModel):
    id: str
    model: str
    currency: str
    auction: str
    floor: float
    expected_price: float
    median_price: float
    curve: dict[str, list[float]]
    candidates: list[Scored]


app = FastAPI()
model = Model(os.environ["BUNDLE"])


@app.post("/v1/predict", response_model=Reply, response_model_exclude_unset=True)
def predict(request: Request):
    return msgspec.to_builtins(model.predict([request])[0])

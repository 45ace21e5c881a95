"""`/v1/model`: what a caller needs to know of the model."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from bidcast.bundle import Task
from bidcast.predictor import Predictor
from bidcast.spec import Auction, FeatureType


class FeatureDescription(BaseModel):
    name: str
    type: FeatureType
    side: Literal["request", "ad"]
    openrtb: list[str]


class ModelDescription(BaseModel):
    id: str = Field(description="what replies give as `model`")
    trained_at: datetime
    currency: str
    rates: dict[str, float] = Field(description="what a unit of each currency is worth in the model's")
    auction: Auction = Field(description="for a request that does not say")
    features: list[FeatureDescription]
    tasks: list[Literal["win_price", Task]]
    price_range: tuple[float, float] | None = Field(description="nothing is known of the market above it")
    grid: list[float] = Field(description="the bids of the curve, for a request without `bids`")
    auctions: list[Auction] = Field(description="the types that the win-price model was trained on")
    wins_only: bool = Field(description="trained without lost auctions, so the market looks cheaper than it is")
    validation: dict[str, dict[str, float | None]]
    notes: list[str]

    @classmethod
    def of(cls, predictor: Predictor) -> Self:
        manifest, spec, market = predictor.manifest, predictor.spec, predictor.manifest.win_price
        trained = {"win_price": market, "response": manifest.response}
        return cls(
            id=manifest.model,
            trained_at=manifest.trained_at,
            currency=spec.currency,
            rates=predictor.openrtb.rates,
            auction=predictor.auction,
            features=[
                FeatureDescription(
                    name=name, type=own.type, side="ad" if name in spec.ad else "request", openrtb=list(own.openrtb)
                )
                for name, own in spec.features.items()
            ],
            tasks=["win_price", *manifest.tasks] if market else [*manifest.tasks],
            price_range=(0, predictor.bins.top) if predictor.bins else None,
            grid=market.grid if market else [],
            auctions=market.auctions if market else [],
            wins_only=bool(market and market.wins_only),
            validation={name: dict(model.validation) for name, model in trained.items() if model},
            notes=manifest.notes,
        )

"""The options of `ads-log`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from stepwire.core.validation import Fields

SUMMARY = "Learn from your own click log, and estimate a policy on its held-out rows."

SPELLINGS = {
    "item_id": "action", "advert": "action", "ad": "action", "ad_id": "action", "arm": "action",
    "click": "reward", "clicked": "reward",
    "propensity_score": "propensity", "pscore": "propensity", "probability": "propensity",
    "action_prob": "propensity",
}  # fmt: skip
"""Other names for the three columns that every log needs."""


class Options(Fields):
    log: Annotated[str, BeforeValidator(str)]
    """A CSV or Parquet file with the columns action, reward and propensity, and features."""
    features: str | None = None
    """The feature columns, separated by commas. Default: all others, but for times and ids."""
    holdout: Annotated[float, Field(ge=0, le=1)] = 0.3
    """The share of rows kept for estimates. Set it to 1 to evaluate on the whole of another log."""
    encoding: dict[str, Any] | None = None
    """How columns become numbers. Training works it out, and the run keeps it."""

"""The options of `live`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from stepwire.core.validation import Fields

SUMMARY = "Learn from your own traffic, through an agent service's Act and Reward."


class Options(Fields):
    actions: Annotated[int, Field(ge=2, le=10_000)]
    """How many there are to choose from, such as adverts."""
    features: Annotated[int, Field(ge=1, le=1000)] | None = None
    """An observation is this many numbers."""
    states: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """Or it is one of this many kinds."""
    window: Annotated[float, Field(gt=0, le=30 * 86_400)] = 60.0
    """Seconds to wait for a reward. A decision that has none by then earned 0."""
    clicks: bool = True
    """Every reward is 0 or 1. Set it to false for any numbers."""
    explore: Annotated[float, Field(ge=0.05, le=1)] = 0.1
    """The share of all decisions that are made at random."""
    baseline: Annotated[float, Field(ge=0, le=0.95)] = 0.0
    """The share of traffic that is held on the baseline, for comparison."""
    baseline_action: Annotated[int, Field(ge=0)] | None = None
    """What the baseline does wherever that is allowed. Default: any allowed action, at random."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.features) == bool(self.states):
            raise ValueError("give either features or states")
        if (self.baseline_action or 0) >= self.actions:
            raise ValueError("baseline_action must be below actions")
        if self.baseline + self.explore > 1:
            raise ValueError("baseline and explore add up to over 1")
        return self

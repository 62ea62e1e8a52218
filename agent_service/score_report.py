"""A score as text for people."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

MEASURES = {
    "discounted": "discounted return",
    "total": "return",
    "finite-horizon": "return within the horizon",
    "average": "reward a step",
}


def score_lines(score: Mapping[str, Any]) -> Iterator[str]:
    if "estimates" in score:
        yield from _log_lines(score)
    elif "episodes" in score:
        mean = _estimate(score["mean_return"], score["interval"])
        yield f"score    mean return {mean} over {score['episodes']:,} episodes"
        if "score" in score and not math.isclose(score["score"], score["mean_return"]):
            own = _estimate(score["score"], score["score_interval"])
            yield f"         {MEASURES[score['objective']]} {own}"
        if score.get("cut_short"):
            yield f"         {score['cut_short']:,} had not ended, and were cut short"
    if held := score.get("baseline"):
        mean = _estimate(held["mean_return"], held["interval"])
        yield f"baseline mean return {mean} over {held['episodes']:,} episodes"
    if "optimal_value" in score:
        value, best = score["exact_value"], score["optimal_value"]
        if value is None:
            yield f"exact    this policy may never finish; the optimum is {best:.6g}"
        else:
            share = f" ({score['gap'] / abs(best):.2%})" if best else ""
            yield f"exact    value {value:.6g}, optimum {best:.6g}, gap {score['gap']:.2g}{share}"


def _log_lines(score: Mapping[str, Any]) -> Iterator[str]:
    logged = _estimate(score["logged"]["value"], score["logged"]["interval"])
    yield f"logged   {logged}: the logging policy's own rate over {score['rows']:,} held-out rows"
    for policy, estimates in score["estimates"].items():
        yield f"{policy:9}effective sample size {estimates['effective_sample_size']:,.0f}"
        for name in "inverse_propensity", "self_normalised", "doubly_robust":
            found = estimates[name]
            text = _estimate(found["value"], found["interval"]) if found else "unknown"
            yield f"         {name.replace('_', ' '):20}{text}"
    yield f"verdict  {score['verdict']}"


def _estimate(mean: float, interval: Sequence[float] | None) -> str:
    return f"{mean:.5g}" + (f" (95%: {interval[0]:.5g} to {interval[1]:.5g})" if interval else "")

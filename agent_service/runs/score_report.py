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
        yield from _episode_lines("score", score)
    if "random" in score:
        yield next(_episode_lines("random", score["random"]))
    if held := score.get("baseline"):
        mean = _estimate(held["mean_return"], held["interval"])
        yield f"baseline mean return {mean} over {held['episodes']:,} episodes"
    if "optimal_value" in score:
        value, best = score["exact_value"], score["optimal_value"]
        limit, within = score.get("exact_time_limit"), score.get("value_within_limit")
        scope = f"within {limit:,} steps" if limit else "with no time limit"
        if value is None:
            yield f"exact    this policy may never finish; the optimum is {best:.6g}, {scope}"
        else:
            gap = f"{score['gap']:.2g}" + (f" ({score['gap'] / abs(best):.2%})" if best else "")
            yield f"exact    value {value:.6g}, optimum {best:.6g}, gap {gap}, {scope}"
            if within is not None and not math.isclose(within, value, rel_tol=1e-4):
                yield f"         value {within:.6g} within the time limit, as scored"
    if "verdict" in score:
        yield f"verdict  {score['verdict']}"


def _episode_lines(label: str, score: Mapping[str, Any]) -> Iterator[str]:
    count, mean = score["episodes"], score["mean_return"]
    if mean is None:
        rate = _estimate(score["mean_reward"], score["reward_interval"])
        yield f"{label:9}no return, since not every episode ended; reward a step {rate}"
        yield (
            f"         {score['cut_short']:,} of {count:,} were cut short: for a return, give "
            "episodes an end with --set time_limit=STEPS"
        )
    else:
        episodes = f"{count:,} episode{'s' * (count > 1)}"
        yield f"{label:9}mean return {_estimate(mean, score['interval'])} over {episodes}"
        if count > 3 and not score["interval"]:
            yield f"         all were equal, but 1 in {count // 3:,} could differ and go unseen"
    if (own := score.get("score")) is not None and not math.isclose(own, mean or math.inf):
        yield f"         {MEASURES[score['objective']]} {_estimate(own, score['score_interval'])}"


def _log_lines(score: Mapping[str, Any]) -> Iterator[str]:
    logged = _estimate(score["logged"]["value"], score["logged"]["interval"])
    yield f"logged   {logged}: the logging policy's own rate over {score['rows']:,} held-out rows"
    for policy, estimates in score["estimates"].items():
        yield f"{policy:9}effective sample size {estimates['effective_sample_size']:,.0f}"
        for name in "inverse_propensity", "self_normalised", "doubly_robust":
            found = estimates[name]
            text = _estimate(found["value"], found["interval"]) if found else "unknown"
            yield f"         {name.replace('_', ' '):20}{text}"


def _estimate(mean: float, interval: Sequence[float] | None) -> str:
    return f"{mean:.5g}" + (f" (95%: {interval[0]:.5g} to {interval[1]:.5g})" if interval else "")

"""One learner, and replicas of an environment that waits 10 ms a step, with one copy each."""

import time
from contextlib import ExitStack

import agent_service
from benchmarks.harness import Table, microseconds, serving_ours


def run() -> Table:
    yield "replicas", "steps/s", "x one replica", "learner's CPU a step, microseconds"
    with ExitStack() as stack:
        at = [stack.enter_context(serving_ours("Waiting")).address for _ in range(32)]
        agent_service.train(
            "Waiting", at=at, algorithm="q-learning", copies=32, steps=100, episodes=0
        )
        one = None
        for count in 1, 4, 16, 32:
            start = time.process_time()
            run = agent_service.train(
                "Waiting",
                at=at[:count],
                algorithm="q-learning",
                copies=count,
                steps=400 * count,
                episodes=0,
            )
            one, cost = one or run.steps_per_second, (time.process_time() - start) / run.steps
            yield (
                count,
                f"{run.steps_per_second:,.0f}",
                f"{run.steps_per_second / one:.1f}",
                microseconds(cost),
            )

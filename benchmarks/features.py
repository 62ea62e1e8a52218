"""Q-learning on `plane` with each kind of features. The policy then plays 2,000 episodes."""

import agent_service
from agent_service.viz.report import quantity
from benchmarks.harness import Table, stepwire
from tests.helpers import wins_on_the_plane

FLAGS = (
    "",
    "--algorithm q-learning --features tiles",
    "--algorithm q-learning --features linear",
    "--algorithm q-learning --bins 10",
    "--algorithm q-learning --bins 100,100,360 --steps 10000000",
    "--algorithm q-learning --bins 100,100,360 --steps 500000000",
)


def run() -> Table:
    yield "flags", "weights", "steps", "seconds", "reaches the +1", "peak MB"
    for flags in FLAGS:
        facts = stepwire(f"train plane {flags}")
        policy = agent_service.load_policy(facts["run"])
        yield (
            f"`{flags}`" if flags else "none (replay on tiles)",
            *map(quantity, (policy.weights.size, facts["steps"])),
            f"{facts['seconds']:.1f}",
            f"{wins_on_the_plane(policy):.1%}",
            f"{facts['megabytes']:.0f}",
        )

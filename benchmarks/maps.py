"""Q-learning with random starts on ever larger maps, a tenth of them walls, over gRPC."""

from agent_service.viz.report import quantity
from benchmarks.harness import Table, lake_peer, median, stepwire
from tests.helpers import write_random_map


def run() -> Table:
    yield "map", "copies", "steps/s", "of the 8 x 8 rate", "x dm_env_rpc's best", "peak MB"
    theirs = lake_peer("dm_env_rpc", 16384, 65536)["steps_per_second"]
    smallest = None
    for side in 8, 100, 1000:
        path = write_random_map(side, f"{side}.txt")
        command = f"train gridworld --set map={path} --random-starts --steps 500000000 --episodes 0"
        facts = median(lambda command=command: stepwire(command))
        rate = facts["steps_per_second"]
        smallest = smallest or rate
        yield (
            f"{side:,} x {side:,}",
            *map(quantity, (facts["settings"]["copies"], rate)),
            f"{rate / smallest:.2f}",
            f"{rate / theirs:.1f}",
            f"{facts['megabytes']:.0f}",
        )

"""Q-learning with random starts on ever larger maps, a tenth of them walls, over gRPC."""

from agent_service.viz.report import quantity
from benchmarks.harness import Table, best_peer, median, stepwire
from tests.helpers import write_random_map


def run() -> Table:
    yield "map", "copies", "steps/s", "JAX, no wire", "x JAX", "peak MB"
    for side in 8, 100, 1000:
        path = write_random_map(side, f"{side}.txt")
        flags = f"--set map={path} --random-starts --algorithm q-learning --steps 500000000"
        facts = median(lambda flags=flags: stepwire(f"train gridworld {flags} --episodes 0"))
        ours = facts["steps_per_second"]
        theirs = best_peer("maze", path, 16384, 65536, 262144)["steps_per_second"]
        yield (
            f"{side:,} x {side:,}",
            *map(quantity, (facts["settings"]["copies"], ours, theirs)),
            f"{ours / theirs:.2f}",
            f"{facts['megabytes']:.0f}",
        )

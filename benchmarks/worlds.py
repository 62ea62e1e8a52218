"""`stepwire train NAME` over gRPC, with no other flag, for each built-in world."""

from agent_service.report import quantity
from benchmarks.harness import Table, median, stepwire
from env_service.registry import BUILT_IN


def run() -> Table:
    yield "world", "learner", "steps", "copies", "steps/s", "peak MB"
    for name in BUILT_IN:
        facts = median(lambda name=name: stepwire(f"train {name}"))
        plan = facts["settings"]
        yield (
            name,
            f"{plan['algorithm']}, {plan['features']}",
            *map(quantity, (facts["steps"], plan["copies"], facts["steps_per_second"])),
            f"{facts['megabytes']:.0f}",
        )

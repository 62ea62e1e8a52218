"""Q-learning on FrozenLake 8x8, whose optimum is 0.41464. Each peer has its best batch."""

from agent_service.viz.report import quantity
from benchmarks.harness import Table, best_peer, median, stepwire

COMMAND = "train gridworld --set layout=frozenlake8x8 --steps 500000000"


def run() -> Table:
    yield "system", "copies", "steps/s", "x JAX", "x dm_env_rpc", "policy's value", "peak MB"
    results = {
        "JAX, no wire": best_peer("frozenlake", "jax", 16384, 65536, 262144),
        "dm_env_rpc": best_peer("frozenlake", "dm_env_rpc", 4096, 16384, 65536),
    }
    peers = [facts["steps_per_second"] for facts in results.values()]
    for name, flag in ("Stepwire over gRPC", ""), ("Stepwire in process", "--in-process"):
        facts = median(lambda flag=flag: stepwire(f"{COMMAND} {flag}"))
        results[name] = facts | facts["settings"] | {"value": facts["score"]["exact_value"]}
    for name, facts in results.items():
        rate = facts["steps_per_second"]
        yield (
            name,
            f"{facts['copies']:,}",
            quantity(rate),
            *(f"{rate / other:.3g}" for other in peers),
            f"{facts['value']:.4f}",
            f"{facts['megabytes']:.0f}",
        )

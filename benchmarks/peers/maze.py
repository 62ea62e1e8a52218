"""Q-learning with random starts on a gridworld's map, all in JAX, in learning steps a second.

    python maze.py MAP COPIES

The map has sure moves, and a goal that ends an episode. Of a pooled update and a scatter, this uses
the quicker on a large table: the scatter, in which copies that share a weight add up their steps.
"""

import json
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

ALPHA, GAMMA, EPSILON, TIE, LIMIT, SECONDS = 0.2, 0.99, 0.2, 1e-30, 1000, 2.0


def read_map(path):
    """Each state's successor under each move, and the goal's state."""
    cells = np.pad([list(row) for row in Path(path).read_text().split()], 1, constant_values="#")
    states = np.where(cells != "#", np.cumsum(cells != "#").reshape(cells.shape) - 1, -1)
    y, x = np.nonzero(states >= 0)
    moved = np.stack([states[y - 1, x], states[y + 1, x], states[y, x - 1], states[y, x + 1]], 1)
    return np.where(moved < 0, states[y, x][:, None], moved), int(states[cells == "G"][0])


def main(path, copies):
    table, goal = read_map(path)
    successor = jnp.asarray(table, jnp.int32)

    def tick(carry, key):
        q, state, age = carry
        draw = jax.random.bits(key, (copies,))
        explore = (draw >> 24) < EPSILON * 256
        ties = (draw[:, None] >> 4 * jnp.arange(4, dtype=jnp.uint32) + 2) & 15
        action = jnp.where(explore, (draw & 3).astype(int), (q[state] + TIE * ties).argmax(1))
        after = successor[state, action]
        target = jnp.where(after == goal, 1.0, GAMMA * q[after].max(1))
        q = q.at[state, action].add(ALPHA * (target - q[state, action]))
        over = (after == goal) | (age + 1 >= LIMIT)
        start = ((draw >> 2) % len(table)).astype(int)
        return (q, jnp.where(over, start, after), jnp.where(over, 0, age + 1)), None

    length = max(1, 4_000_000 // copies)
    run = jax.jit(
        lambda carry, key: jax.lax.scan(tick, carry, jax.random.split(key, length))[0],
        donate_argnums=0,
    )
    starts = jax.random.randint(jax.random.key(0), (copies,), 0, len(table))
    carry = jnp.zeros(table.shape), starts, jnp.zeros(copies, int)
    for warm in range(2):
        carry = jax.block_until_ready(run(carry, jax.random.key(warm)))
    steps, start = 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        carry = jax.block_until_ready(run(carry, jax.random.key(steps)))
        steps += length * copies
    print(json.dumps({"copies": copies, "steps_per_second": steps / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

"""Q-learning on FrozenLake8x8-v1 through each peer, in learning steps a second.

    python frozenlake.py PEER [COPIES] [RACE]

PEER is jax, dm_env_rpc or gymnasium. Prints one JSON line, with the exact value of the policy
learned (the optimum is 0.41464; slow peers run out of time first). dm_env_rpc's server is a second
process on loopback. With COPIES > 1 it serves a NumPy-vectorised lake, which is the fastest thing
its users could put behind it.
"""

import json
import socket
import subprocess
import sys
import time
from concurrent import futures
from contextlib import contextmanager

import gymnasium as gym
import numpy as np

ENV, STATES, ACTIONS, LIMIT = "FrozenLake8x8-v1", 64, 4, 200
ALPHA, BATCH_ALPHA, GAMMA, EPSILON, TIE, SECONDS = 0.05, 0.2, 0.99, 0.2, 1e-9, 2.0
OPTIMUM = 0.41464
rng = np.random.default_rng(0)


def lake_tables():
    """Successor, reward and end of each of a move's three equally likely outcomes."""
    model = gym.make(ENV).unwrapped.P
    rows = [[(model[s][a] * 3)[:3] for a in range(ACTIONS)] for s in range(STATES)]
    table = np.array(rows, dtype=float)
    return table[..., 1].astype(np.int64), table[..., 2], table[..., 3].astype(bool)


class Lakes(gym.vector.VectorEnv):
    """Many lakes as arrays. A lake that ends restarts on its next step."""

    metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, copies):
        self.num_envs, self.tables = copies, lake_tables()
        self.single_observation_space = gym.spaces.Discrete(STATES)
        self.single_action_space = gym.spaces.Discrete(ACTIONS)
        self.observation_space = gym.spaces.MultiDiscrete([STATES] * copies)
        self.action_space = gym.spaces.MultiDiscrete([ACTIONS] * copies)

    def reset(self, *, seed=None, options=None):
        self.state, self.age = np.zeros((2, self.num_envs), np.int64)
        self.ended = np.zeros(self.num_envs, bool)
        return self.state, {}

    def step(self, actions):
        at = self.state, np.asarray(actions), rng.integers(3, size=self.num_envs)
        self.state, reward, terminated = (t[at] * ~self.ended for t in self.tables)
        self.age = (self.age + 1) * ~self.ended
        truncated = self.age >= LIMIT
        self.ended = terminated | truncated
        return self.state, reward, terminated, truncated, {}


def policy_value(q):
    successor, reward, ends = (t[np.arange(STATES), np.asarray(q).argmax(1)] for t in lake_tables())
    value = np.zeros(STATES)
    for _ in range(2000):
        value = (reward + GAMMA * value[successor] * ~ends).mean(1)
    return value[0]


def learn_one(reset, step):
    q, state, steps, start = np.zeros((STATES, ACTIONS)), reset(), 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        explore = rng.random() < EPSILON
        action = int(
            rng.integers(ACTIONS) if explore else (q[state] + TIE * rng.random(ACTIONS)).argmax()
        )
        after, reward, terminated, truncated = step(action)
        target = reward + GAMMA * q[after].max() * (not terminated)
        q[state, action] += ALPHA * (target - q[state, action])
        state = reset() if terminated or truncated else after
        steps += 1
    return steps / (time.perf_counter() - start), q


def learn_many(reset, step):
    q, state, steps, start = np.zeros((STATES, ACTIONS)), reset(), 0, time.perf_counter()
    live = np.ones(len(state), bool)
    while time.perf_counter() - start < SECONDS:
        random = rng.integers(ACTIONS, size=len(state))
        greedy = (q + TIE * rng.random(q.shape)).argmax(1)
        action = np.where(rng.random(len(state)) < EPSILON, random, greedy[state])
        after, reward, terminated, truncated = step(action)
        target = reward + GAMMA * q.max(1)[after] * ~terminated
        pair = state * ACTIONS + action
        error = np.bincount(pair, live * (target - q.ravel()[pair]), q.size)
        q += BATCH_ALPHA * (error / np.bincount(pair, live, q.size).clip(1)).reshape(q.shape)
        state, live = after, ~(terminated | truncated)
        steps += len(state)
    return steps / (time.perf_counter() - start), q


def learn(env, copies):
    loop = learn_one if copies == 1 else learn_many
    return loop(lambda: env.reset()[0], lambda action: env.step(action)[:4])


def make(copies):
    return gym.make(ENV) if copies == 1 else Lakes(copies)


@contextmanager
def served(name, copies):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([sys.executable, __file__, f"serve_{name}", str(copies), str(port)])
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"127.0.0.1:{port}"
    finally:
        server.kill()


def gymnasium(copies):
    return learn(gym.make(ENV) if copies == 1 else gym.make_vec(ENV, copies, "sync"), copies)


def jax(copies, race=False):
    """Environment and learner in one compiled scan, as gymnax users write it.

    With `race`, it gives the seconds that learning takes to come within 1% of the optimum.
    """
    import jax as jx
    import jax.numpy as jnp

    successor, payoff, ends = map(jnp.asarray, lake_tables())

    def tick(carry, key):
        q, state, age = carry
        key, tie_key = jx.random.split(key)
        draw = jx.random.bits(key, (copies,))
        greedy = (q + TIE * jx.random.uniform(tie_key, q.shape)).argmax(1)
        explore = (draw >> 20) < EPSILON * 4096
        action = jnp.where(explore, (draw & 3).astype(int), greedy[state])
        at = state, action, ((draw >> 2 & 0x3FFFF) % 3).astype(int)
        target = payoff[at] + GAMMA * q.max(1)[successor[at]] * ~ends[at]
        error = jnp.zeros_like(q).at[state, action].add(target - q[state, action])
        q += BATCH_ALPHA * error / jnp.zeros_like(q).at[state, action].add(1).clip(1)
        live = ~(ends[at] | (age + 1 >= LIMIT))
        return (q, successor[at] * live, (age + 1) * live), None

    length = max(1, 1_000_000 // copies)
    run = jx.jit(lambda carry, key: jx.lax.scan(tick, carry, jx.random.split(key, length))[0])
    zeros = jnp.zeros(copies, int)
    carry = jx.block_until_ready(
        run((jnp.zeros((STATES, ACTIONS)), zeros, zeros), jx.random.key(0))
    )
    carry = jx.block_until_ready(run(carry, jx.random.key(1)))
    if race:
        carry, seconds, seed = (
            (jnp.zeros((STATES, ACTIONS)), zeros, zeros),
            0.0,
            time.time_ns() % 2**20,
        )
        while policy_value(carry[0]) < 0.99 * OPTIMUM and seconds < 20:
            key, start = jx.random.key(seed := seed + 1), time.perf_counter()
            carry = jx.block_until_ready(run(carry, key))
            seconds += time.perf_counter() - start
        print(json.dumps({"seconds": seconds}))
        sys.exit()
    steps, start = 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        carry = jx.block_until_ready(run(carry, jx.random.key(steps)))
        steps += length * copies
    return steps / (time.perf_counter() - start), carry[0]


def serve_dm_env_rpc(copies, port):
    import grpc
    from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
    from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc as rpc
    from dm_env_rpc.v1.tensor_utils import pack_tensor, unpack_tensor

    class Service(rpc.EnvironmentServicer):
        def Process(self, requests, context):
            env = make(copies)
            for request in requests:
                actions = request.step.actions
                parts = env.step(unpack_tensor(actions[1]))[:4] if actions else env.reset()[:1]
                tensors = {uid: pack_tensor(part) for uid, part in enumerate(parts)}
                yield pb.EnvironmentResponse(step=pb.StepResponse(observations=tensors))

    server = grpc.server(futures.ThreadPoolExecutor(2))
    rpc.add_EnvironmentServicer_to_server(Service(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


def dm_env_rpc(copies):
    import grpc
    from dm_env_rpc.v1 import connection
    from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
    from dm_env_rpc.v1.tensor_utils import pack_tensor, unpack_tensor

    with served("dm_env_rpc", copies) as address:
        link = connection.Connection(grpc.insecure_channel(address))

        def send(actions):
            tensors = link.send(pb.StepRequest(actions=actions)).observations
            return [unpack_tensor(tensors[uid]) for uid in range(len(tensors))]

        loop = learn_one if copies == 1 else learn_many
        return loop(lambda: send({})[0], lambda action: send({1: pack_tensor(action)}))


if __name__ == "__main__":
    peer, *numbers = sys.argv[1:]
    arguments = [int(number) for number in numbers] or [1]
    rate, q = globals()[peer](*arguments)
    figures = {"steps_per_second": round(rate), "value": round(policy_value(q), 4)}
    print(json.dumps({"peer": peer, "copies": arguments[0], **figures}))

"""Legged walking, with no code of its own: pip install 'stepwire[mujoco]', then run this.

It is the same as `stepwire train gym:Hopper-v5 --steps 300000`. Standing still scores 143.
"""

import gymnasium

import agent_service

run = agent_service.train("gym:Hopper-v5", steps=300_000, episodes=50)
print(f"mean return {run.score['mean_return']:.0f}, saved in {run.path}")

# The policy needs no service: it takes and gives Gymnasium's own values.
policy = agent_service.load_policy(run.path)
with gymnasium.make("Hopper-v5") as env:
    (observation, info), over = env.reset(seed=0), False
    while not over:
        observation, _, terminated, truncated, info = env.step(policy(observation))
        over = terminated or truncated
print(f"it hopped {info['x_position']:.1f} m")

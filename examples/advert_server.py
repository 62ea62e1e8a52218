"""An advert server that learns from its own traffic.

stepwire agent
python advert_server.py
"""

import sys
import time

import numpy as np

from agent_service import Agent

ADVERTS, FEATURES = 5, 3
random = np.random.default_rng(0)
TASTES = random.normal(size=(ADVERTS, FEATURES))  # a real server does not know these


def serve(agent, run, users):
    for user in random.normal(size=(users, FEATURES)):
        decision = agent.act(run, user)
        # Show decision.action here, and keep decision.id with the page.
        if random.random() < 1 / (1 + np.exp(2 - TASTES[decision.action] @ user)):
            agent.reward(run, decision.id, 1)  # no click needs no call


with Agent(*sys.argv[1:]) as agent:
    options = {"actions": ADVERTS, "features": FEATURES, "window": 1, "baseline": 0.2}
    run = agent.start("live", options)["name"]

    while not next(agent.watch(run))["steps"]:  # it serves at random until it has learned a little
        serve(agent, run, 100)
        time.sleep(0.5)
    serve(agent, run, 5000)

    score = agent.evaluate(run)
    print(f"clicks: {score['mean_return']:.1%}, against {score['baseline']['mean_return']:.1%}")
    agent.stop(run)

"""Vowpal Wabbit on the reference click stream: regret per user, and users a second.

    python clicks.py [SEED]

Prints one JSON line per learner.
"""

import json
import sys
import time

import numpy as np
import vowpalwabbit

ADVERTS, FEATURES, USERS = 20, 16, 20_000

rng = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0)
taste = rng.normal(scale=1.5 / FEATURES**0.5, size=(ADVERTS, FEATURES))
users = rng.normal(size=(USERS, FEATURES))
chances = 1 / (1 + np.exp(3 - users @ taste.T))

for exploration in ("--epsilon 0.05", "--squarecb"):
    learner = vowpalwabbit.Workspace(f"--cb_explore_adf -q UA {exploration} --quiet")
    regret, start = 0.0, time.perf_counter()
    for user, chance in zip(users, chances, strict=True):
        shared = "shared |U " + " ".join(f"f{i}:{x:.3f}" for i, x in enumerate(user))
        lines = [shared] + [f"|A a{advert}" for advert in range(ADVERTS)]
        odds = np.array(learner.predict(lines))
        shown = rng.choice(ADVERTS, p=odds / odds.sum())
        cost = -float(rng.random() < chance[shown])
        lines[shown + 1] = f"0:{cost}:{odds[shown]} {lines[shown + 1]}"
        learner.learn(lines)
        regret += (chance.max() - chance[shown]) / USERS
    rate = round(USERS / (time.perf_counter() - start))
    print(
        json.dumps({"learner": exploration, "regret": round(regret, 4), "users_per_second": rate})
    )

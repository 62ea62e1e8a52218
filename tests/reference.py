"""Published answers, and a plain dense solver that shares no code with the product's."""

import gymnasium
import numpy as np

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
"""Gymnasium registers only the newest version, which depends on its own."""

WATER_VALUES = [
    4.0187, 4.5548, 5.1575, 5.8336, 6.4553,
    4.3716, 5.0324, 5.8013, 6.6473, 7.3907,
    3.8672, 4.3900, 7.5769, 8.4637,
    3.4183, 3.8319, 8.5738, 9.6946,
    2.9977, 2.9310, 6.0733, 9.6946, 0,
]  # fmt: skip
WATER_ARROWS = "> > > v v\n> > > v v\n^ ^ # v v\n^ ^ # v v\n^ ^ > > G"
FOUR_BY_THREE_VALUES = [
    0.8516, 0.9078, 0.9578, 0,
    0.8016, 0.7003, 0,
    0.7453, 0.6953, 0.6514, 0.4279,
]  # fmt: skip
OPTIMUM = {"water": 4.0187, "4x3": 0.7453, "frozenlake8x8": 0.41464}


def dense(model):
    """The chances of going on from [state, action] to each state, and the expected rewards."""
    moves = np.zeros((model.states * model.actions, model.states))
    np.add.at(moves, (model.pairs, model.successors), model.probabilities * ~model.terminal)
    rewards = np.bincount(model.pairs, model.probabilities * model.rewards, len(moves))
    return moves.reshape(model.states, model.actions, -1), rewards.reshape(model.states, -1)


def values_of(model, actions, discount, steps=3000):
    """Each state's value under a table of actions, over that many steps."""
    moves, rewards = (table[np.arange(model.states), actions] for table in dense(model))
    values = np.zeros(model.states)
    for _ in range(steps):
        values = rewards + discount * moves @ values
    return values


def optimal_values(model, discount, steps=3000):
    (moves, rewards), values = dense(model), np.zeros(model.states)
    for _ in range(steps):
        values = np.where(model.allowed, rewards + discount * moves @ values, -np.inf).max(axis=1)
    return values


def click_chances(users, world=0):
    """The reference stream: each of 20 adverts' chance of a click from each user."""
    tastes = np.random.default_rng(world).normal(scale=1.5 / 4, size=(20, 16))
    return 1 / (1 + np.exp(3 - users @ tastes.T))

"""The gridworlds of the textbooks, as maps with their rules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """A map's dynamics, and the reward for entering each cell. Defaults are for a user's map."""

    slip: float = 0.0
    stall: float = 0.0
    step_reward: float = -1.0
    goal_reward: float | None = None
    water_reward: float = -10.0
    hole_reward: float | None = None
    cliff_reward: float = -100.0
    discount: float = 1.0
    time_limit: int | None = None
    wind: tuple[int, ...] = ()


LAYOUTS = {
    "water": (
        "S.... ..... ..#.. ..#.. ..W.G",
        Rules(slip=0.1, stall=0.1, step_reward=0, goal_reward=10, discount=0.9),
    ),
    # Russell and Norvig, Artificial Intelligence: A Modern Approach, chapter 17.
    "4x3": ("...G .#.H S...", Rules(slip=0.2, step_reward=-0.04, goal_reward=1, hole_reward=-1)),
    # Sutton and Barto, Reinforcement Learning: examples 6.6, 6.5 and 8.1.
    "cliff": ("............ " * 3 + "SCCCCCCCCCCG", Rules()),
    "windy": (
        ".......... " * 3 + "S......G.. " + ".......... " * 3,
        Rules(wind=(0, 0, 0, 1, 1, 1, 2, 2, 1, 0)),
    ),
    "maze": (
        ".......#G ..#....#. S.#....#. ..#...... .....#... .........",
        Rules(step_reward=0, goal_reward=1, discount=0.95),
    ),
    # Gymnasium's FrozenLake8x8-v1.
    "frozenlake8x8": (
        "S....... ........ ...H.... .....H.. ...H.... .HH...H. .H..H.H. ...H...G",
        Rules(
            slip=2 / 3, step_reward=0, goal_reward=1, hole_reward=0, discount=0.99, time_limit=200
        ),
    ),
}

"""What the agent container runs: it trains on each world in turn, and prints the results."""

from agent_service import commands
from agent_service.flags import Where
from stepwire import cli
from stepwire.client.service import Service
from stepwire.flags import AtFlag

WORLDS = {"gridworld": (), "ads": (), "robot": ("reward=travel",)}


def demonstrate(*, at: AtFlag = None, warm_up: bool = False) -> None:
    """Train on the environments that the service's owner added or, with none, on three of ours.

    Args:
        warm_up: Train here, with no service, which compiles the kernels of both sides.
    """
    with Service.connect(at, in_process=warm_up) as service:
        custom = [listing.name for listing in service.listings() if not listing.built_in]
    for name in custom or WORLDS:
        print(f"\n== {name} ==", flush=True)
        where = Where(at=(at,) if at else (), in_process=warm_up)
        commands.train(name, options=WORLDS.get(name, ()), where=where)


if __name__ == "__main__":
    cli.run(cli.new_app(default_command=demonstrate))

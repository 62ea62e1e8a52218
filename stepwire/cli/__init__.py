"""The `stepwire` command. It only dispatches, and imports a command when that one is run."""

import os
import signal
import sys

from cyclopts import App, CycloptsError, Group, Parameter
from rich.console import Console

from stepwire.core.process import start_log
from stepwire.core.terminal import escape_output
from stepwire.errors import InvalidInputError, StepwireError, out_of_memory

COMMANDS = {
    "train": ("agent_service.cli.commands:train", "Learn a policy, and save it as a run."),
    "resume": ("agent_service.cli.commands:resume", "Go on with a run from its last checkpoint."),
    "evaluate": ("agent_service.cli.commands:evaluate", "Score a run's policy on fresh episodes."),
    "solve": ("agent_service.cli.commands:solve", "Find a finite environment's exact optimum."),
    "sweep": ("agent_service.cli.sweep:sweep", "Rank settings over several seeds, on Ray."),
    "show": ("agent_service.cli.show:show", "Draw a run, or play against it."),
    "export": ("agent_service.cli.commands:export", "Write a run's table and policy as CSV."),
    "serve": ("env_service.cli:serve", "Serve the built-in environments, and your own."),
    "agent": ("agent_service.cli.agent:agent", "Keep runs, serve policies, and show a page."),
    "runs": ("agent_service.cli.runs:runs", "List, watch, stop, delete or fetch an agent's runs."),
    "check": ("stepwire.cli.check:check", "Test a server against the contract."),
    "operate": ("stepwire.cli.operate:operate", "Stop, override or release a real device."),
    "list": ("agent_service.cli.listing:list_environments", "List environments, or describe one."),
}


def main() -> None:
    """Run a command. A user's mistake exits with status 2, and any other known failure with 1."""
    app = App(
        name="stepwire",
        help="Reinforcement learning over a wire.",
        console=Console(file=sys.stdout),  # help keeps its colours
        group_parameters=Group("Parameters", sort_key=1),
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        exit_on_error=False,
        print_error=False,
    )
    for position, (name, (target, summary)) in enumerate(COMMANDS.items()):
        app.command(target, name=name, help=summary, sort_key=position)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its failures are reported as our errors
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    escape_output()
    start_log("%(message)s")
    try:
        app()
    except CycloptsError as error:
        from stepwire.core.validation import explain  # pydantic is slow to import

        _fail(f"error: {explain(error.__cause__, 'setting') or error}", error, 2)
    except KeyboardInterrupt as interrupt:
        _fail("interrupted", interrupt, 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except MemoryError as error:
        _fail(f"error: {out_of_memory(error)}", error, 1)
    except (StepwireError, OSError) as error:
        _fail(f"error: {error}", error, 2 if isinstance(error, InvalidInputError) else 1)


def _fail(message: str, error: BaseException, status: int) -> None:
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    sys.exit(status)

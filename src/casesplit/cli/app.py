"""The `casesplit` command. A command's module loads only when that command runs."""

import os
import re
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from casesplit import __version__
from casesplit.core.errors import InputError

# Each is the function of that name in the module of that name.
COMMANDS = {
    "analyze": "Estimate efficacy from case counts, or from each row of a table.",
}


def run(tokens: Sequence[str]) -> int:
    """Run a command line, and give its exit status."""
    app = App(
        name="casesplit",
        help="Design, monitor, analyse and report event-driven vaccine trials, exactly.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        module = name.replace("-", "_")
        app.command(f"casesplit.cli.{module}:{module}", name=name, help=summary, sort_key=position)
    # The parser would take -10% for an option. With a true minus sign it is a value.
    tokens = [re.sub(r"^-(?=[\d.,]+%$)", "\N{MINUS SIGN}", token) for token in tokens]
    try:
        return int(app(tokens, exit_on_error=False, print_error=False) or 0)
    except (InputError, CycloptsError) as error:
        from casesplit.core.table import printable

        print("casesplit:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 2


def main() -> None:
    # Starting a thread for each core costs more than it saves on matrices of this size.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    sys.exit(status)

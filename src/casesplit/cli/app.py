"""The `casesplit` command. A command's module loads only when that command runs."""

import os
import re
import shlex
import signal
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from casesplit import __version__
from casesplit.cli.mistakes import explained
from casesplit.cli.options import as_flag
from casesplit.cli.output import COMMAND_LINE
from casesplit.core.errors import InputError, worded_by
from casesplit.core.table import printable

# Each command, with the module that has a function of its name, and its line of help.
COMMANDS = {
    "init": ("init", "Write a commented plan, or a whole synthetic trial, to start from."),
    "design": ("planning", "Find a plan's number of cases, sample size, stopping boundaries and power."),
    "monitor": ("monitoring", "Test the cases at an interim or final analysis against the plan's boundaries."),
    "cohort": ("cohort", "Estimate vaccine efficacy and the hazard ratio from participant records."),
    "run": ("datacut", "Analyse a data cut, and write the DSMB's open and closed reports or the CSR tables."),
    "safety": ("safety", "Adverse events, solicited reactions, rare events, harm boundaries and surveillance."),
    "immunogenicity": ("immunogenicity", "Antibody titres by arm, immunobridging, and its sample size."),
    "analyze": ("counts", "Estimate vaccine efficacy from case counts, or from each row of a table."),
    "decode": ("counts", "List the case splits that fit a press release."),
    "compare": ("compare", "Show several case splits side by side."),
    "explain": ("counts", "Show how the case split carries the evidence."),
    "prior": ("counts", "Describe a prior distribution, with its effective sample size."),
    "enrol": ("planning", "Find the sample size that reaches the cases by a date."),
    "simulate": ("planning", "Simulate the dates and outcomes of a plan's analyses."),
    "grid": ("planning", "Simulate a plan under many sets of assumptions."),
    "forecast": ("forecast", "Predict the dates of a running trial's analyses from its blinded cases."),
    "hierarchy": ("monitoring", "Test several endpoints in a fixed sequence, each from its own table."),
    "verify": ("datacut", "Recompute a trial's folder of reports from its inputs."),
    "synthetic": ("cohort", "Write a file of synthetic participants to practise on."),
    "serve": ("installation", "Open the web app, on this computer only."),
    "validate": ("installation", "Check this installation against published and reference values."),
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
    for position, (name, (module, summary)) in enumerate(COMMANDS.items()):
        app.command(f"casesplit.cli.{module}:{name}", name=name, help=summary, sort_key=position)
    COMMAND_LINE.set(shlex.join(["casesplit", *tokens]))
    if tokens and tokens[0] == "help":
        tokens = [*tokens[1:], "--help"]
    # The parser would take -10% for an option. With a true minus sign it is a value.
    tokens = [re.sub(r"^-(?=[\d.,]+%$)", "\N{MINUS SIGN}", token) for token in tokens]
    try:
        with worded_by(as_flag):
            return int(app(tokens, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        refusal = explained(error, list(COMMANDS))
    except InputError as error:
        refusal = error
    print("casesplit:", "\n".join(map(printable, str(refusal).split("\n"))), file=sys.stderr)
    return 2


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Windows would write a pipe or a file in its legacy code page, which has no ≥.
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")  # type: ignore[union-attr]
    # Leaving by an exception, as Ctrl-C does, clears away any draft file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except MemoryError:
        print("casesplit: there is not enough memory for this job; no file was written", file=sys.stderr)
        status = 2
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would try to flush again
        if not isinstance(error, BrokenPipeError):
            print(f"casesplit: {error}", file=sys.stderr)
        status = 2
    sys.exit(status)

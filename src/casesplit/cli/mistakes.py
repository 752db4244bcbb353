"""A mistyped command line, in plain words."""

from collections.abc import Sequence
from difflib import get_close_matches

import cyclopts
from cyclopts import CycloptsError

from casesplit.core.errors import InputError, quoted, quoted_list
from casesplit.core.rounding import counted

# Tasks that a newcomer may type as commands, and the commands that do them.
_COMMAND_FOR_TASK = {
    "sample-size": "design",
    "power": "design",
    "boundaries": "design",
    "interim": "monitor",
    "efficacy": "cohort",
    "report": "run",
    "reactogenicity": "safety reactions",
    "new": "init",
}
_KINDS = {int: "a whole number", float: "a number", bool: "no value"}


def explained(error: CycloptsError, commands: Sequence[str]) -> InputError:
    """What the parser refused, and the way out. `commands` are the names that may follow `casesplit`."""
    chain = list(error.command_chain or ())
    command, job = " ".join(["casesplit", *chain]), " ".join(chain) or "casesplit"
    see_help = f"see {command} --help"
    name = error.argument.name if error.argument is not None else ""
    unused = error.unused_tokens or []
    match error:
        case cyclopts.UnknownCommandError():
            known = [each for each in error.app or () if not each.startswith("-")] if chain else commands
            return _unknown_command(unused[0], command, known)
        case cyclopts.UnknownOptionError():
            typed = (error.token.keyword or error.token.value).partition("=")[0]
            options = [each for argument in error.argument_collection for each in argument.names]
            remedy = _way_to_option(typed, options) or see_help
            return InputError(f"{job} has no option {typed}", remedy)
        case cyclopts.UnusedCliTokensError():
            problem = f"{job} does not know what to do with {quoted_list(unused)}"
            return InputError(problem, f"put each value after its option, and quote one that has spaces; {see_help}")
        case cyclopts.MissingArgumentError(argument=argument) if argument is not None:
            if not name.startswith("-"):
                return InputError(f"{job} needs a {name} file", see_help)
            if not error.keyword:
                return InputError(f"{job} needs {name}", see_help)
            return InputError(f"{name} needs {counted(argument.token_count()[0], 'value')} after it", see_help)
        case cyclopts.CoercionError(token=token) if token is not None and error.target_type in _KINDS:
            return InputError(f"{name} takes {_KINDS[error.target_type]}, but is given {quoted(token.value)}")
        case cyclopts.RepeatArgumentError():
            return InputError(f"{error.token.keyword} is given twice", "give it once")
    return InputError(str(error).removesuffix("."), see_help)


def _unknown_command(typed: str, before: str, known: Sequence[str]) -> InputError:
    if typed.startswith("-"):
        return InputError(
            f"{quoted(typed)} comes before the command", f"write {before} COMMAND first, and then its options"
        )
    meant = {name: f"{before} {name}" for name in known}
    meant |= {task: f"casesplit {command}" for task, command in _COMMAND_FOR_TASK.items()}
    nearest = get_close_matches(typed[:100].lower(), meant, n=1)
    remedy = f"did you mean {meant[nearest[0]]}?" if nearest else f"the commands are {', '.join(known)}"
    return InputError(f"there is no command {quoted(typed)}", remedy)


def _way_to_option(typed: str, options: Sequence[str]) -> str:
    """What to do instead of typing an option that the command lacks, or "" if nothing is near it."""
    from casesplit.plan.endpoint import EndpointPlan

    key = typed.lstrip("-").lower().replace("-", "_")
    if "PLAN" in options and key in EndpointPlan.model_fields:
        return f"set {key} in the plan file"
    nearest = get_close_matches("--" + key[:100].replace("_", "-"), options, n=1, cutoff=0.7)
    return f"did you mean {nearest[0]}?" if nearest else ""

"""The commands on case counts and priors: analyze, prior, decode and explain."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Reading, options_of
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.errors import InputError, quoted
from casesplit.core.options import declared
from casesplit.inference.extended import extended

_SPEC = declared(cs.prior)["spec"]


@options_of(extended)
@options_of(cs.analyze, without=["vaccine", "control"])
def analyze(
    *counts: Annotated[str, Parameter(name="CASES|TABLE")],
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """
    Parameters
    ----------
    counts
        The cases in the vaccine arm and then in the control arm, as in 8 162; or a file with a case split in each row.
    """
    further = {key: options.pop(key) for key in declared(extended) if key in options}
    if len(counts) != 1 or re.fullmatch(r"[\d/ v]+", counts[0]):
        output.deliver(extended(cs.analyze(*_two_counts(counts), **options), **further))
        return
    path = Path(counts[0])
    if options.keys() & {"time", "participants"}:
        raise InputError("--time and --participants go with two counts", "a table gives them in its columns")
    output.deliver(extended(cs.analyze_table(reading.source(path), **options), **further), [path])


def _two_counts(words: Sequence[str]) -> list[Any]:
    """The cases in each arm, from 8 162, 8 v 162 or 8v162."""
    counts = re.sub(r"(?<=\d) ?v ?(?=\d)", " ", " ".join(words)).split()
    if len(counts) < 2:
        problem = (
            f"only one count, {counts[0]}, is given" if counts else "analyze needs two counts of cases, or a table"
        )
        raise InputError(problem, "give the vaccine arm's cases and then the control arm's, as in 8 162")
    if len(counts) != 2 or "/" in "".join(counts):
        raise InputError(
            f"analyze takes one table or two counts of cases, and not {quoted(' '.join(words))}",
            "give denominators separately, as in 8 162 --participants 18198 18325, or 8 162 --time 2214 2222",
        )
    return counts


@options_of(cs.prior)
def prior(
    spec: Annotated[str, Parameter(help=_SPEC.help)] = _SPEC.default, /, *, output: Output = TERMINAL, **options: Any
) -> None:
    output.deliver(cs.prior(spec, **options))


@options_of(cs.decode)
def decode(*, output: Output = TERMINAL, **options: Any) -> None:
    output.deliver(cs.decode(**options))


@options_of(cs.explain)
def explain(*, output: Output = TERMINAL, **options: Any) -> None:
    output.deliver(cs.explain(**options))

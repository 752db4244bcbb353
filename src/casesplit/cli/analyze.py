"""casesplit analyze"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_ANALYSIS, DEFAULT_READING, AnalysisOptions, Pair, Percent, Reading
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.combined import Combined
from casesplit.core.errors import InputError
from casesplit.core.result import Result
from casesplit.core.table import Table

_SEVERAL = Parameter(consume_multiple=True, show_default=False)
Words: TypeAlias = Annotated[tuple[str, ...], _SEVERAL]


@Parameter(name="*", group="Sensitivity")
@dataclass(frozen=True, kw_only=True)
class Questioning:
    sensitivity: bool = False
    "Repeat the analysis under a panel of priors, and find how sceptical a prior must be to overturn it."
    priors: Words = ()
    "Your own panel of priors."
    certainty: Percent | None = None
    "What the chance of exceeding the null must pass; by default 97.5% at a level of 95%."

    @property
    def is_wanted(self) -> bool:
        return self != Questioning()


@Parameter(name="*", group="Pooling a table")
@dataclass(frozen=True, kw_only=True)
class Pooled:
    pool: Annotated[tuple[str, ...] | None, _SEVERAL, Parameter(metavar="GROUP")] = None
    "The groups whose rows are disjoint, or all: gives heterogeneity, the common VE and partially pooled estimates."
    without: Annotated[Words, Parameter(metavar="LABEL")] = ()
    "Rows to leave out of the pooling, such as a total."
    spread: float = 0.5
    "The scale of the prior on how far the rows' log ratios differ."


_UNQUESTIONED, _UNPOOLED = Questioning(), Pooled()


def analyze(
    vaccine: Annotated[str, Parameter(name="VACCINE_CASES|TABLE")],
    control: Annotated[str | None, Parameter(name="CONTROL_CASES")] = None,
    /,
    *,
    time: Pair = None,
    participants: Pair = None,
    ratio: float | None = None,
    analysis: AnalysisOptions = DEFAULT_ANALYSIS,
    questioning: Questioning = _UNQUESTIONED,
    pooled: Pooled = _UNPOOLED,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    vaccine
        Cases in the vaccine arm; or a CSV, TSV, xlsx or Parquet file with a split in each row.
    control
        Cases in the control arm.
    time
        Person-time in each arm, in any one unit.
    participants
        Participants in each arm.
    ratio
        Vaccine exposure over control exposure, where neither of those is given.
    """
    if pooled != _UNPOOLED and (control is not None or pooled.pool is None):
        raise InputError("pooling takes a table, and --pool to say which of its rows are disjoint")
    extras: dict[str, Result] = {}
    if control is not None:
        result = cs.analyze(vaccine, control, time=time, participants=participants, ratio=ratio, **analysis.keywords())
        if questioning.is_wanted:
            from casesplit.inference.sensitivity import sensitivity_of

            extras["sensitivity"] = sensitivity_of(result, priors=questioning.priors, certainty=questioning.certainty)
        output.deliver(_joined(result, extras))
        return
    path = Path(vaccine)
    if vaccine.isdigit() and not path.exists():
        raise InputError(
            f"only one count, {vaccine}, is given; give the vaccine arm's cases and then the control arm's"
        )
    if time or participants:
        raise InputError("--time and --participants go with two counts; a table gives them in its columns")
    rows = cs.analyze_table(reading.source(path), ratio=ratio, **analysis.keywords())
    if pooled.pool is not None:
        from casesplit.inference.pooling import pool_counts

        extras["pooled"] = pool_counts(
            rows.table, rows.analysis.settings, pooled.pool, without=pooled.without, spread=pooled.spread
        )
    if questioning.is_wanted:
        from casesplit.inference.sensitivity import sensitivity_of_rows

        extras["sensitivity"] = sensitivity_of_rows(
            rows.analysis, rows.table.labels.to_list(), priors=questioning.priors, certainty=questioning.certainty
        )
    output.deliver(_joined(rows, extras), [path])


class _Extended(Combined):
    """What was asked for on top of the analysis gives the default chart and the saved table."""

    def charts(self) -> list[str]:
        return [name for part in (*self.extras.values(), self.main) for name in part.charts()]

    def rows(self) -> Table:
        return next(iter(self.extras.values())).rows()


def _joined(main: Result, extras: dict[str, Result]) -> Result:
    return _Extended(main, extras) if extras else main

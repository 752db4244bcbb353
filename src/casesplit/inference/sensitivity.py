"""Whether the prior mattered: a panel of priors, and how sceptical one must be to overturn the conclusion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from casesplit.core.checks import about
from casesplit.core.errors import InputError
from casesplit.core.options import Pair, Ratio, public
from casesplit.core.percent import Percent, probability
from casesplit.core.result import Result
from casesplit.core.table import Table
from casesplit.inference import sensitivity_text
from casesplit.inference.analysis import Analysis, analyze, analyze_split
from casesplit.inference.prior_panel import PanelsByRow, PriorPanel
from casesplit.inference.settings import Options
from casesplit.priors.base import Prior
from casesplit.priors.spec import parse_prior

PANEL = (
    "pessimistic",
    "jeffreys",
    "uniform",
    "uniform_ve(-100%, 100%)",
    "student_t(3, 0, 1)",
    "sceptical",
    "beta(ve=70%, count=10)",
)


MAX_PRIORS, MAX_SENSITIVITY_ROWS = 30, 200


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(PriorPanel, Result):
    """The `panel` of analyses, whether the conclusion `holds` under each prior, and the `tipping_points`."""

    @property
    def title(self) -> str:
        return sensitivity_text.TITLE

    def summary(self) -> str:
        return sensitivity_text.summary(self)

    def rows(self) -> Table:
        return sensitivity_text.rows(self)

    def tables(self) -> Sequence[Table]:
        return sensitivity_text.tables(self)

    def notes(self) -> Sequence[str]:
        return sensitivity_text.notes(self)

    def methods(self) -> Sequence[str]:
        return sensitivity_text.methods(self)

    def fields(self) -> Mapping[str, Any]:
        return {"certainty": self.certainty, "priors": self.rows().records(), "tipping_points": self.tipping_points}

    def charts(self) -> Sequence[str]:
        return ["sensitivity"]


@dataclass(frozen=True, eq=False, repr=False)
class TableSensitivity(PanelsByRow, Result):
    each: Sequence[Sensitivity]

    @property
    def title(self) -> str:
        return sensitivity_text.TITLE

    def summary(self) -> str:
        return sensitivity_text.table_summary(self)

    def rows(self) -> Table:
        return sensitivity_text.table_rows(self)

    def notes(self) -> Sequence[str]:
        return sensitivity_text.notes(self.each[0])

    def methods(self) -> Sequence[str]:
        return sensitivity_text.methods(self.each[0])

    def fields(self) -> Mapping[str, Any]:
        return {"rows": [{"label": label, **row.fields()} for label, row in zip(self.labels, self.each, strict=True)]}


@public()
def sensitivity(
    vaccine: int,
    control: int,
    *,
    time: Pair = None,
    participants: Pair = None,
    ratio: Ratio | None = None,
    priors: str | Prior | Sequence[str | Prior] = (),
    certainty: Percent | None = None,
    **options: Unpack[Options],
) -> Sensitivity:
    """Repeat an analysis under a panel of priors, and find how sceptical a prior must be to overturn it.

    Args:
        vaccine: Cases in the vaccine arm.
        control: Cases in the control arm.
        time: Person-time in each arm, in any one unit.
        participants: Participants in each arm.
        ratio: Vaccine exposure over control exposure, where neither of those is given.
        priors: Your own panel of priors, in place of the standard one. The analysis's own prior always comes first.
        certainty: What the chance of exceeding the null must pass; by default 97.5% at a level of 95%.
        **options: The options of `analyze`.

    Returns:
        The `panel` of analyses, whether the conclusion `holds` under each, and the `tipping_points`.

    Examples:
        >>> all(sensitivity(8, 162).holds)
        True
    """
    analysis = analyze(vaccine, control, time=time, participants=participants, ratio=ratio, **options)
    return sensitivity_of(analysis, priors=priors, certainty=certainty)


def sensitivity_of(
    analysis: Analysis, *, priors: str | Prior | Sequence[str | Prior] = (), certainty: Percent | None = None
) -> Sensitivity:
    if not analysis.is_single:
        raise InputError(f"the counts hold {analysis.split.vaccine.size:,} splits; give one split")
    given = [priors] if isinstance(priors, str | Prior) else priors
    if len(given) > MAX_PRIORS:
        raise InputError(f"the panel has {len(given):,} priors; the limit is {MAX_PRIORS}")
    chosen = analysis.settings
    with about("priors"):
        panel = dict.fromkeys([chosen.prior, *map(parse_prior, given or PANEL)])
    needed = (1 + chosen.level) / 2 if certainty is None else probability("certainty", certainty)
    return Sensitivity([analyze_split(analysis.split, replace(chosen, prior=prior)) for prior in panel], needed)


def sensitivity_of_rows(
    analysis: Analysis,
    labels: Sequence[str],
    *,
    priors: str | Prior | Sequence[str | Prior] = (),
    certainty: Percent | None = None,
) -> TableSensitivity:
    if len(labels) > MAX_SENSITIVITY_ROWS:
        raise InputError(f"the table has {len(labels):,} rows; the limit for sensitivity is {MAX_SENSITIVITY_ROWS}")
    rows = (analyze_split(analysis.split.take(index), analysis.settings) for index in range(len(labels)))
    return TableSensitivity(labels, [sensitivity_of(row, priors=priors, certainty=certainty) for row in rows])

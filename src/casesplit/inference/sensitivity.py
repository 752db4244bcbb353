"""Sensitivity to the prior: other priors, the sceptical prior's tipping point, and the weight on earlier trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, floats
from casesplit.core.checks import MAX_COUNT, about
from casesplit.core.content import Detail
from casesplit.core.errors import InputError
from casesplit.core.options import Pair, Ratio, public
from casesplit.core.percent import Percent, probability
from casesplit.core.result import Result
from casesplit.core.roots import solve
from casesplit.core.rounding import (
    chance,
    counted,
    number,
    percent,
    percent_range,
    risk,
    stated,
    whole,
    yes_no,
)
from casesplit.core.scales import control_share_from_ve, share_from_ve
from casesplit.core.table import Column, Table
from casesplit.inference.analysis import Analysis, analyze, analyze_split
from casesplit.inference.analysis_text import CASES, probability_heading
from casesplit.inference.borrowing import METHOD, borrowing_of, in_cases
from casesplit.inference.borrowing_sweep import BorrowingSweep
from casesplit.inference.posterior.distribution import Posterior
from casesplit.inference.posterior.update import CONFLICT_BELOW, conflict_p_value
from casesplit.inference.settings import Options
from casesplit.priors.base import Prior
from casesplit.priors.beta import beta_from_count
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
_LONGEST_NAME = max(map(len, PANEL))
TITLE = "Sensitivity to the prior"


@dataclass(frozen=True)
class TippingPoint:
    """The least count at which `beta(ve=ve, count=count)` overturns the conclusion; infinite if none does."""

    ve: float
    count: float


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """The `panel` of analyses, whether the conclusion `holds` under each prior, and the `tipping_points`.

    `panel` starts with the analysis's own prior. The conclusion is that P(VE > null) exceeds `certainty`.
    Where that prior borrows from earlier evidence, `borrowing` has the posterior at each weight on it.
    """

    panel: Sequence[Analysis]
    certainty: float

    title = TITLE

    @property
    def _main(self) -> Analysis:
        """The analysis under its own prior."""
        return self.panel[0]

    @property
    def null(self) -> float:
        return self._main.settings.null

    @cached_property
    def holds(self) -> list[bool]:
        """Whether the conclusion holds under each prior of the panel."""
        return [bool(analysis.prob_above_null > self.certainty) for analysis in self.panel]

    @cached_property
    def conflict_p_values(self) -> list[float]:
        split = self._main.split
        counts = int(split.vaccine), int(split.control), float(split.ratio)
        return [conflict_p_value(analysis.settings.prior, *counts) for analysis in self.panel]

    @cached_property
    def tipping_points(self) -> list[TippingPoint]:
        """For sceptics centred on no effect and on the null. Empty if there is no conclusion to overturn."""
        centres = dict.fromkeys([min(0.0, self.null), self.null]) if self.holds[0] else {}
        return [TippingPoint(ve, self._tipping_count(ve)) for ve in centres]

    @cached_property
    def borrowing(self) -> BorrowingSweep | None:
        settings = self._main.settings
        if (borrowing := borrowing_of(settings.prior)) is None:
            return None

        def update(prior: Prior) -> Posterior:
            return self._under(prior).posterior

        return BorrowingSweep(borrowing, update, self.null, settings.level, self.certainty, settings.effect)

    def at(self, point: TippingPoint) -> Analysis:
        """The analysis under the sceptical prior of a tipping point."""
        return self._under(beta_from_count(point.ve, point.count))

    def _under(self, prior: Prior) -> Analysis:
        return analyze_split(self._main.split, replace(self._main.settings, prior=prior))

    def _tipping_count(self, centre: float) -> float:
        """The least worth in cases at which a beta prior centred on that VE overturns the conclusion."""
        split = self._main.split

        def excess_of_split(log_count: Floats) -> Floats:
            a = split.vaccine + np.exp(log_count) * share_from_ve(centre, split.ratio)
            b = split.control + np.exp(log_count) * control_share_from_ve(centre, split.ratio)
            return floats(special.betainc(a, b, share_from_ve(self.null, split.ratio)) - self.certainty)

        def excess_of_risks(log_count: Floats) -> Floats:
            """Two risks have no closed form."""
            sceptics = (self.at(TippingPoint(centre, count)) for count in np.exp(log_count).ravel())
            return floats([analysis.prob_above_null - self.certainty for analysis in sceptics]).reshape(
                np.shape(log_count)
            )

        if self._main.as_risks:
            excess, grid_size = excess_of_risks, 30
        else:
            excess, grid_size = excess_of_split, 150
        grid = np.linspace(np.log(1e-6), np.log(MAX_COUNT / 2), grid_size)
        fails = excess(grid) <= 0
        if fails[0]:
            return 0.0
        if not fails.any():
            return np.inf
        first = int(np.argmax(fails))
        return float(np.exp(solve(excess, grid[first - 1], grid[first])))

    def summary(self) -> str:
        held, size = sum(self.holds), len(self.panel)
        extent = "all" if held == size else f"{held or 'none'} of the"
        text = f"The conclusion that {_conclusion(self)} holds under {extent} {size} priors."
        if not self.holds[0]:
            text += " It fails under the analysis prior"
            text += "." if self.borrowing else ", so there is no tipping point."
        elif not self.borrowing:  # whose own tipping point follows
            point = self.tipping_points[0]
            sceptic = f"sceptical prior centred on a VE of {stated(point.ve)}"
            if 0 < point.count < np.inf:
                text += f" To overturn it, a {sceptic} must be worth {number(point.count, 3)} cases."
            elif point.count == 0:
                text += f" Even the weakest {sceptic} overturns it."
            else:
                text += f" No {sceptic} overturns it."
        if self.conflict_p_values[0] < CONFLICT_BELOW:
            text += " The data conflict with the analysis prior."
        return f"{text} The conclusion {self.borrowing.verdict()}." if self.borrowing else text

    def rows(self) -> Table:
        data: dict[str, Any] = {"prior": [analysis.settings.prior.spec for analysis in self.panel]}
        for key in ("lower", "median", "upper"):
            data[key] = [getattr(analysis.credible, key) for analysis in self.panel]
        data["prob_above_null"] = [analysis.prob_above_null for analysis in self.panel]
        data["prob_at_most_null"] = [analysis.prob_at_most_null for analysis in self.panel]
        data["borrowed_cases"] = [analysis.borrowed_cases for analysis in self.panel]
        data |= {"holds": self.holds, "conflict_p_value": self.conflict_p_values}
        data["conflict"] = [None if np.isnan(value) else value < CONFLICT_BELOW for value in self.conflict_p_values]

        def name(spec: str) -> str:
            """A long analysis prior is not spelled out, since a note defines it."""
            return "the analysis prior" if spec == data["prior"][0] and len(spec) > _LONGEST_NAME else spec

        columns = [
            Column("Prior", "prior", name, text=True),
            Column("Posterior median VE", "median", percent),
            Column(self._main.credible.name, ("lower", "upper"), percent_range),
            Column(probability_heading(self.null), "prob_above_null", chance),
            Column("Cases borrowed", "borrowed_cases", in_cases),
            Column("Conclusion holds", "holds", yes_no),
            Column("Prior-data conflict", "conflict", yes_no),
        ]
        footnote = "Cases borrowed: the information that the prior adds; negative if it reduces precision."
        return Table("Results under each prior", data, columns, footnotes=[footnote])

    def tables(self) -> Sequence[Table]:
        points = self.tipping_points
        ratio = self._main.split.ratio
        data = {"ve": [point.ve for point in points], "count": [point.count for point in points]}
        data["vaccine"] = [point.count * float(share_from_ve(point.ve, ratio)) for point in points]
        data["control"] = [point.count * float(control_share_from_ve(point.ve, ratio)) for point in points]
        columns = [
            Column("Centred on VE", "ve", stated),
            Column("Effective sample size", "count", number),
            Column("Equivalent case split", ("vaccine", "control"), lambda v, c: f"{number(v, 3)} v {number(c, 3)}"),
        ]
        tables = [self.rows()]
        if points:
            tables.append(
                Table("Tipping points: the weakest sceptical priors that overturn the conclusion", data, columns)
            )
        if self.borrowing:  # the weight on the earlier evidence is then the main question
            tables = [tables[0], *(table.as_detail() for table in tables[1:]), self.borrowing.rows()]
        return tables

    def notes(self) -> Sequence[str]:
        return [
            self._main.settings.prior.definition(),
            Detail(
                f"Prior-data conflict means that the case split lies outside the central {stated(1 - CONFLICT_BELOW)} "
                "of the splits that the prior predicts."
            ),
            *(self.borrowing.notes() if self.borrowing else []),
        ]

    def methods(self) -> Sequence[str]:
        priors = "; ".join(analysis.settings.prior.spec for analysis in self.panel)
        return [
            f"The analysis was repeated under these priors: {priors}. The tipping point is the smallest count a + b "
            "at which a beta prior on the vaccine share, with its mean at no effect or at the null, overturns the "
            f"conclusion that {_conclusion(self)}. A conflict between prior and data was flagged when twice the "
            f"smaller tail of the prior predictive distribution of the split was below {CONFLICT_BELOW}.",
            *(self.borrowing.methods() if self.borrowing else [METHOD]),
        ]

    def fields(self) -> Mapping[str, Any]:
        return {**self.panel_fields(), "borrowing": self.borrowing} if self.borrowing else self.panel_fields()

    def panel_fields(self) -> dict[str, Any]:
        return {"certainty": self.certainty, "priors": self.rows().records(), "tipping_points": self.tipping_points}

    def charts(self) -> Sequence[str]:
        return ["sensitivity", "tipping"] if self.borrowing else ["sensitivity"]

    def subject_of(self, chart: str) -> Result:
        return self.borrowing if self.borrowing and chart == "tipping" else self


@dataclass(frozen=True, eq=False, repr=False)
class TableSensitivity(Result):
    """The sensitivity to the prior of each row of a table."""

    labels: Sequence[str]
    by_row: Sequence[Sensitivity]

    title = TITLE

    def summary(self) -> str:
        mixed = sum(len(set(row.holds)) > 1 for row in self.by_row)
        rows = counted(len(self.by_row), "row")
        return f"In {mixed} of {rows}, the conclusion that {_conclusion(self.by_row[0])} depends on the prior."

    def rows(self) -> Table:
        first = self.by_row[0]
        limits = floats([[analysis.credible.lower for analysis in row.panel] for row in self.by_row])
        data = {
            "label": self.labels,
            "vaccine_cases": [int(row._main.split.vaccine) for row in self.by_row],
            "control_cases": [int(row._main.split.control) for row in self.by_row],
            "least_lower": limits.min(axis=1),
            "greatest_lower": limits.max(axis=1),
            "priors_holding": [sum(row.holds) for row in self.by_row],
            "tipping_count": [row.tipping_points[0].count if row.holds[0] else np.nan for row in self.by_row],
            "conflict": [row.conflict_p_values[0] < CONFLICT_BELOW for row in self.by_row],
        }
        columns = [
            Column("Label", "label"),
            CASES,
            Column("Range of lower credible limits", ("least_lower", "greatest_lower"), percent_range),
            Column(f"Priors (of {len(first.panel)}) under which it holds", "priors_holding", whole),
            Column(
                f"Tipping point: cases at VE {stated(min(0, first.null))}",
                "tipping_count",
                lambda count: number(count, 3),
            ),
            Column("Prior-data conflict", "conflict", yes_no),
        ]
        if first.borrowing:
            data["tipping_weight"] = [row.borrowing.tipping_weight for row in self.by_row if row.borrowing]
            columns.append(Column("Tipping weight on the earlier evidence", "tipping_weight", risk))
        return Table(TITLE, data, columns)

    def notes(self) -> Sequence[str]:
        return self.by_row[0].notes()

    def methods(self) -> Sequence[str]:
        return self.by_row[0].methods()

    def fields(self) -> Mapping[str, Any]:
        rows = []
        for label, row in zip(self.labels, self.by_row, strict=True):
            tipping = {"tipping_weight": row.borrowing.tipping_weight} if row.borrowing else {}
            rows.append({"label": label, **row.panel_fields(), **tipping})
        return {"rows": rows}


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
        ratio: The allocation ratio, vaccine to control, for when neither of those is known.
        priors: Your own panel of priors, in place of the standard one. The analysis's own prior always comes first.
        certainty: What the posterior probability that VE exceeds the null must exceed; 97.5% at a level of 95%.
        **options: The options of `analyze`.

    Returns:
        The `panel` of analyses, whether the conclusion `holds` under each, and the `tipping_points`. Under a
        prior from earlier trials, or a mixture, `borrowing` has the posterior at each weight on the earlier evidence.

    Examples:
        >>> all(sensitivity(8, 162).holds)
        True
    """
    analysis = analyze(vaccine, control, time=time, participants=participants, ratio=ratio, **options)
    return sensitivity_of(analysis, priors=priors, certainty=certainty)


def sensitivity_of(
    analysis: Analysis, *, priors: str | Prior | Sequence[str | Prior] = (), certainty: Percent | None = None
) -> Sensitivity:
    """The panel of priors and the tipping points, for the analysis of one split."""
    if not analysis.is_single:
        raise InputError(f"the counts hold {analysis.split.vaccine.size:,} splits; give one split")
    given = [priors] if isinstance(priors, str | Prior) else priors
    if len(given) > MAX_PRIORS:
        raise InputError(f"the panel has {len(given):,} priors; the limit is {MAX_PRIORS}")
    settings = analysis.settings
    with about("priors"):
        panel = dict.fromkeys([settings.prior, *map(parse_prior, given or PANEL)])
    needed = (1 + settings.level) / 2 if certainty is None else probability("certainty", certainty)
    return Sensitivity([analyze_split(analysis.split, replace(settings, prior=prior)) for prior in panel], needed)


def sensitivity_of_rows(
    analysis: Analysis,
    labels: Sequence[str],
    *,
    priors: str | Prior | Sequence[str | Prior] = (),
    certainty: Percent | None = None,
) -> TableSensitivity:
    """As `sensitivity_of`, for each split of a table."""
    if len(labels) > MAX_SENSITIVITY_ROWS:
        raise InputError(f"the table has {len(labels):,} rows; the limit for sensitivity is {MAX_SENSITIVITY_ROWS}")
    rows = (analyze_split(analysis.split.take(index), analysis.settings) for index in range(len(labels)))
    return TableSensitivity(labels, [sensitivity_of(row, priors=priors, certainty=certainty) for row in rows])


def _conclusion(result: Sensitivity) -> str:
    return f"VE exceeds {stated(result.null)} with probability above {stated(result.certainty)}"

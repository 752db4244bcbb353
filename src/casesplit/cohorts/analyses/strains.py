"""VE against each strain, a test that they differ, and each strain's cumulative incidence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.cohorts.breakdown import Breakdown, part_of
from casesplit.cohorts.estimation import Estimation
from casesplit.cohorts.records.records import UNTYPED
from casesplit.core.arrays import Floats, floats
from casesplit.core.result import Result
from casesplit.core.rounding import counted, number, p_value, risk, risk_range, stated
from casesplit.core.split import ARMS
from casesplit.core.table import Column, Table
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.inference.pooling.common import Strata
from casesplit.survival.estimates import difference
from casesplit.survival.kaplan_meier import Incidence, Points


@dataclass(frozen=True)
class Sieve:
    """A test that VE is the same against each typed strain. `p_value` is that of `method`."""

    p_value: float
    method: str
    exact_p_value: float
    model_p_value: float
    chi_square: float
    degrees_of_freedom: int
    untyped_cases: int


@dataclass(frozen=True, eq=False, repr=False)
class Strains(Result):
    """`labels` name the codes of `whole.intervals.strain`; the last is for untyped cases.

    There is no `incidence` where the arms do not stay apart, or the cases have no times.
    """

    whole: Estimation
    labels: Sequence[str]
    incidence: Incidence | None
    layout: EfficacyRows

    @cached_property
    def codes(self) -> list[int]:
        """Those of the strains that have a case."""
        rows = self.whole.intervals
        assert rows.strain is not None
        return [int(code) for code in np.unique(rows.strain[rows.case])]

    @cached_property
    def _estimations(self) -> dict[int, Estimation]:
        rows = self.whole.intervals
        return {code: self.whole.of(replace(rows, case=rows.case & (rows.strain == code))) for code in self.codes}

    @cached_property
    def breakdown(self) -> Breakdown:
        parts = [part_of("", self.labels[code], estimation) for code, estimation in self._estimations.items()]
        return Breakdown("strain", parts, self.whole.settings, self.layout)

    @cached_property
    def sieve(self) -> Sieve:
        """Fisher's exact test of strain by arm or, where the crude split would mislead, a test between the models."""
        from casesplit.inference.pooling.heterogeneity import heterogeneity

        typed = [estimation for code, estimation in self._estimations.items() if self.labels[code] != UNTYPED]
        untyped = int(self.whole.cases.sum() - sum(strain.cases.sum() for strain in typed))
        model = difference([strain.main_fit for strain in typed])
        choices = self.whole.choices
        crude = not (choices.crossover or choices.episodes or choices.cluster or choices.strata or choices.adjustments)
        exact = math.nan
        if crude and len(typed) > 1:
            vaccine, control = np.transpose([strain.cases for strain in typed]).astype(np.int64)
            exact = heterogeneity(Strata(vaccine, control, np.ones(len(typed)))).p_value
        leading, method = (exact, "exact") if crude else (model.p_value, model.method)
        return Sieve(leading, method, exact, model.p_value, model.chi_square, model.degrees_of_freedom, untyped)

    def at(self, times: Any) -> dict[str, Points]:
        """The Aalen-Johansen estimate of each strain's cumulative incidence F, with its variance by the delta method.

        At each time with a case, n are at risk, d have a case, e of them of the strain, and S was the chance of none
        before. F steps up by S e / n. Its variance at t is the sum, over those times s, of
        (F(t) - F(s))² d / (n (n - d)) + S² e (n - e) / n³ - 2 (F(t) - F(s)) S e / n², here with the square expanded.
        """
        curve = self.incidence
        assert curve is not None and curve.intervals.strain is not None
        time = np.atleast_1d(floats(times))
        at_risk = curve.at_risk(time)
        sets = curve.sets
        people, cases = floats(np.maximum(sets.at_risk, 1)), sets.cases
        survival = np.cumprod(np.pad(1 - cases / people, ((0, 0), (1, 0)), constant_values=1), axis=1)[:, :-1]
        greenwood = np.where(people > cases, cases / (people * np.maximum(people - cases, 1)), 0)

        def total(terms: Any) -> Floats:
            return floats(curve.total(terms, time))

        points = {}
        for code in self.codes:
            chosen = curve.intervals.strain[sets.case_rows] == code
            of_strain = np.zeros_like(cases)
            np.add.at(of_strain, (sets.case_levels[chosen], sets.case_sets[chosen]), 1)
            steps = survival * of_strain / people
            at_s, at_t = np.cumsum(steps, axis=1), total(steps)
            cross = steps / people
            variance = at_t**2 * total(greenwood) - 2 * at_t * total(greenwood * at_s + cross)
            variance += total(greenwood * at_s**2 + 2 * cross * at_s + cross * survival * (1 - of_strain / people))
            at_t[time > curve.longest[:, None]] = np.nan
            se = np.sqrt(curve.dependence.inflation * np.maximum(variance, 0))
            limits = curve.limits(at_t, se, at_risk)
            points[self.labels[code]] = Points(time, at_risk, curve.total(of_strain, time), at_t, se, *limits)
        return points

    @cached_property
    def _incidence_rows(self) -> dict[str, list[dict[str, Any]]]:
        """At the times asked for, or else at the round ones."""
        if self.incidence is None:
            return {}
        points = self.at(self.incidence.round_or(self.whole.choices.risk_at))
        return {label: Table("", curve.data(), []).records() for label, curve in points.items()}

    @property
    def title(self) -> str:
        return f"{self.whole.settings.effect.short_title} by strain"

    def summary(self) -> str:
        chance, untyped = self.sieve.p_value, self.sieve.untyped_cases
        word, evidence = self.whole.settings.effect.word, f"(sieve test, p-value {p_value(chance)})"
        if math.isnan(chance):
            text = f"There are too few typed strains to test whether {word} differs between them."
        elif chance < 1 - self.whole.settings.level:
            text = f"{word.capitalize()} differs between the strains {evidence}."
        else:
            text = f"There is no clear evidence that {word} differs between the strains {evidence}."
        return f"{text} The strain of {counted(untyped, 'case')} is not known." if untyped else text

    def rows(self) -> Table:
        return self.breakdown.rows() if self.codes else Table(self.title, {"label": []}, [Column("Strain", "label")])

    def tables(self) -> Sequence[Table]:
        if not self.codes:
            return []
        null = f"{self.whole.settings.effect.name} is the same for each typed strain"
        test = f"Sieve test that {null} ({self.sieve.method}): p-value {p_value(self.sieve.p_value)}."
        efficacy, further = self.breakdown.tables()
        tables = [replace(efficacy, footnotes=[*efficacy.footnotes, test]), further]
        if self.incidence is None:
            return tables
        asked_for = bool(self.whole.choices.risk_at.size)
        shown = slice(None) if asked_for else slice(-1, None)
        rows = [{"label": label, **row} for label, points in self._incidence_rows.items() for row in points[shown]]
        columns = [Column("Strain", "label"), Column(self.incidence.clock, "time", number)]
        for arm in ARMS:
            columns.append(Column("Risk", f"{arm}_risk", risk, span=arm.capitalize()))
            limits = f"{stated(self.incidence.level)} CI", (f"{arm}_lower", f"{arm}_upper")
            columns.append(Column(*limits, risk_range, span=arm.capitalize()))
        data = {key: [row[key] for row in rows] for key in rows[0]}
        return [*tables, Table("Cumulative incidence by strain (Aalen-Johansen)", data, columns, detail=not asked_for)]

    def notes(self) -> Sequence[str]:
        notes = list(self.breakdown.notes()) if self.codes else []
        if self.sieve.untyped_cases:
            notes.append(
                "Untyped cases count in the overall estimate and have a separate row. A strain's estimate assumes that "
                "a case was as likely to be typed in either arm."
            )
        return notes

    def methods(self) -> Sequence[str]:
        test = "Fisher's exact test on the table of typed strains by arm"
        if self.sieve.method != "exact":
            test = f"a {self.sieve.method} test between the strains' models, each with a separate baseline"
        text = (
            f"{self.whole.settings.effect.subject} for each strain used that strain's cases and all the person-time, "
            f"and also a cause-specific Cox model in which other cases are censored. Differences between the "
            f"strains were tested by {test}."
        )
        if self.incidence is not None:
            text += " Each strain's cumulative incidence is the Aalen-Johansen estimate."
        return [text]

    def fields(self) -> Mapping[str, Any]:
        rows = []
        for row in self.breakdown.fields()["rows"] if self.codes else []:
            limits = {key: row["confidence"] and row["confidence"][key] for key in ("lower", "upper")}
            incidence = {"incidence": self._incidence_rows[row["label"]]} if self.incidence else {}
            adjusted = {"cox": row["adjusted_cox"]} if "adjusted_cox" in row else {}
            rows.append({"cox": None, **row, **limits, **adjusted, "typed": row["label"] != UNTYPED, **incidence})
        return {"strains": rows, "sieve": self.sieve}

    def charts(self) -> Sequence[str]:
        return ["strains"] if self.incidence and self.codes else []

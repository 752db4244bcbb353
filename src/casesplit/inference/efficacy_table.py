"""The efficacy table as journals and regulators print it. The forest plot is drawn from the same rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from casesplit.core.effect_scale import EFFICACY, EffectScale
from casesplit.core.interval import ConfidenceInterval
from casesplit.core.prose import joined
from casesplit.core.rounding import counted, decimal, rate, stated, whole
from casesplit.core.split import ARMS, EQUAL_ARMS, RATIO_SOURCES, CaseSplit
from casesplit.core.table import Column, Table

YEARS_IN = {"days": 1 / 365.25, "weeks": 7 / 365.25, "months": 1 / 12, "years": 1.0}
_RATE_PER = 1_000
NOT_ESTIMABLE = "NE: not estimable, since the control arm has no case."


@dataclass(frozen=True, eq=False, kw_only=True)
class EfficacyRows:
    """One value for each row, or numbers for a single row; NaN where a row has no estimate.

    `time_unit` is days, weeks, months or years, or empty if it is not known. `sizes` are the participants of the
    analysis set in each arm. Cases count from `lag_days` after the `origin`. `formula` says what VE is, and `method`
    names its interval, where the defaults, which follow the exposure and the interval's name, would not be true.
    Where a report's prespecified interval is not among these, `unadjusted` is the footnote that says so.
    """

    split: CaseSplit
    ve: Any
    interval: ConfidenceInterval
    null: float
    labels: Sequence[str] = ("Overall",)
    groups: Sequence[str] = ()
    arms: tuple[str, str] = ("Vaccine", "Control")
    sizes: tuple[int, int] | None = None
    time_unit: str = ""
    endpoint: str = ""
    lag_days: float = 0
    origin: str = "the dose"
    population: str = ""
    window: str = ""
    formula: str = ""
    method: str = ""
    unadjusted: str = ""
    effect: EffectScale = EFFICACY

    @property
    def title(self) -> str:
        against = f" {'of' if self.effect.reversed else 'against'} {self.endpoint}" if self.endpoint else ""
        since = f", from {counted(self.lag_days, 'day')} after {self.origin}" if self.lag_days else ""
        return f"{self.effect.title}{against}{since}"

    @property
    def estimate_heading(self) -> str:
        kind = "unadjusted " if self.unadjusted else ""
        return f"{self.effect.heading}{self.effect.unit} ({kind}{stated(self.interval.level)} CI)"

    @property
    def caveat(self) -> str:
        """What a chart of the rows must say for itself."""
        assumed = self.split.source_index == RATIO_SOURCES.index(EQUAL_ARMS)
        where = "" if assumed.all() else " where no exposure is given"
        return joined(f"{EQUAL_ARMS.capitalize()}{where}." if assumed.any() else "", self.unadjusted)

    def data(self) -> dict[str, Any]:
        """Unrounded columns: each arm's participants, cases, person-time, rate and risk; VE; and its limits."""
        split = self.split.flat()
        data: dict[str, Any] = {
            "group": list(self.groups) or [""] * split.vaccine.size,
            "label": list(self.labels),
        }
        time_key = "person_years" if self.time_unit else "time"
        arms = zip(ARMS, (split.vaccine, split.control), split.participants, split.time, strict=True)
        for arm, cases, people, time_as_given in arms:
            time = time_as_given * YEARS_IN[self.time_unit] if self.time_unit else time_as_given
            data |= {f"{arm}_participants": people, f"{arm}_cases": cases, f"{arm}_{time_key}": time}
            data[f"{arm}_rate"] = _RATE_PER * cases / np.where(time > 0, time, np.nan)
            data[f"{arm}_risk"] = cases / np.where(people > 0, people, np.nan)
        limits = {"ve": self.ve, "lower": self.interval.lower, "upper": self.interval.upper}
        return data | {key: np.ravel(values).astype(float) for key, values in limits.items()}

    def table(self, further: Sequence[Column] = (), data: Mapping[str, Any] | None = None) -> Table:
        """`further` columns, such as a p-value, follow the VE, and take their values from `data`."""
        columns = [Column("", "label")]
        for index, (arm, name) in enumerate(zip(ARMS, self.arms, strict=True)):
            span = f"{name} (N = {whole(self.sizes[index])})" if self.sizes else name
            columns += [Column(heading, f"{arm}_{key}", show, span=span) for heading, key, show in self._measures()]
        columns += [
            Column(self.estimate_heading, ("ve", "lower", "upper"), self.effect.estimate_or_limit),
            *further,
        ]
        rows = {**self.data(), **(data or {})}
        return Table(self.title, rows, columns, group="group", population=self.population, footnotes=self.footnotes())

    @property
    def has_time(self) -> bool:
        return not np.isnan(self.split.time[0]).all()

    @property
    def has_participants(self) -> bool:
        return not np.isnan(self.split.participants[0]).all()

    def _measures(self) -> list[tuple[str, str, Any]]:
        """The heading, key and format of each column that is shown for an arm."""
        measures: list[tuple[str, str, Any]] = [("At risk", "participants", whole)] if self.has_participants else []
        measures.append(("Cases", "cases", whole))
        if self.has_time and self.time_unit:
            measures += [("Person-years", "person_years", decimal), ("Rate", "rate", rate)]
        elif self.has_time:
            measures += [("Time", "time", self._time_format()), ("Rate", "rate", rate)]
        elif self.has_participants:
            measures.append(("Risk, %", "risk", lambda risk: rate(100 * risk)))
        return measures

    def _time_format(self) -> Callable[[float], str]:
        """One number of decimals for all person-times: none if all are whole, else 3 digits for the least."""
        times = np.ravel(self.split.time)
        times = times[times > 0]
        places = 0 if (times % 1 == 0).all() else int(np.clip(2 - np.floor(np.log10(times.min())), 1, 12))
        return lambda time: decimal(time, places)

    def footnotes(self) -> list[str]:
        """The window of follow-up, the headings' terms, and how VE and its limits are defined."""
        terms = ["N: participants in the analysis set."] if self.sizes else []
        if self.has_time and self.time_unit:
            terms.append(f"Rate: cases per {_RATE_PER:,} person-years.")
        elif self.has_time:
            terms.append(f"Time: person-time, in the data's own unit. Rate: cases per {_RATE_PER:,} of that unit.")
        if np.isneginf(np.asarray(self.ve, dtype=float)).any():
            terms.append(NOT_ESTIMABLE)
        if self.effect.reversed:
            formula = f"{self.effect.defined_as(self._ratio())}."
        else:
            formula = f"Vaccine efficacy (VE) = 100 × (1 − the {self._ratio()})."  # noqa: RUF001
        method = self.method or f"CI: {self.interval.name}."
        return list(
            filter(None, [self.window, " ".join(terms), f"{self.formula or formula} {method}", self.unadjusted])
        )

    def _ratio(self) -> str:
        """What VE is one minus, in words, for each source of exposure that the rows have."""
        ratios = (
            "ratio of the rates",
            "ratio of the risks",
            "ratio of the cases, over the given ratio of exposure",
            f"ratio of the cases, with {EQUAL_ARMS}",
        )
        return "; where that is not known, the ".join(ratios[index] for index in np.unique(self.split.source_index))

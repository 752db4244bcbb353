"""A study report's tables of adverse events from ADaM, by arm or pooled."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools
from casesplit.core.errors import choice, quoted, quoted_list
from casesplit.core.prose import joined
from casesplit.core.result import Result
from casesplit.core.rounding import count_with_percent, counted, stated, whole, with_limits
from casesplit.core.split import CaseSplit, case_split
from casesplit.core.table import Column, Table
from casesplit.inference.confidence.risk_difference import DIFFERENCE_METHODS
from casesplit.safety.adverse_events.account import Account
from casesplit.safety.adverse_events.breakdowns import N_MEANS, after_each_dose, by_worst_grade, incidence_rates
from casesplit.safety.adverse_events.comparison import ARM_NAMES, CAUTION, AdverseEvents, risks
from casesplit.safety.adverse_events.counts import EventCounts, by_class_and_term, overview, with_terms
from casesplit.safety.adverse_events.kinds import KINDS
from casesplit.safety.adverse_events.records import AdamTables, EventRecords
from casesplit.safety.wording import NO_ARM, in_arm, screening_p, shares_again, shares_by_arm

TABLES = ("overview", "terms", "serious", "severe")
_ONCE = "Each participant counts once overall, once in a system organ class and once in a preferred term."
_ALL_TESTED = " in both arms. Every term was tested, and one that is flagged is always shown"
_COMMON = 0.01  # of an arm. A rarer term's grades are left to the table of severe events
_UNEQUAL_FOLLOW_UP = 1.1  # one arm's mean over the other's, beyond which risks mislead


@dataclass(frozen=True, eq=False, repr=False)
class EventTables(Result):
    """What the tables by arm and the pooled ones share. `names` has a word for each arm.

    A result that stands alone has the `account` of deaths and of what it does not count, and any events `crossed_over`.
    """

    records: EventRecords
    names: Sequence[str]
    min_risk: float
    _: KW_ONLY
    account: Account | None = None
    crossed_over: "EventsByGroup | None" = None

    title = "Adverse events"
    key_starts: ClassVar[Sequence[str]] = ()  # of the keys of each arm's figures; by default, group_0_ and so on

    @property
    def _arms(self) -> dict[str, str]:
        """Each arm's name, under the start of the keys of its figures."""
        starts = self.key_starts or [f"group_{place}_" for place in range(len(self.names))]
        return dict(zip(starts, self.names, strict=True))

    def _data_by_arm(self, counts: EventCounts) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for arm, (key, size) in enumerate(zip(self._arms, self.records.sizes, strict=True)):
            people = counts.people[:, arm]
            data |= {f"{key}cases": people, f"{key}participants": np.full(people.size, size)}
            data |= {f"{key}risk": people / max(size, 1), f"{key}episodes": counts.episodes[:, arm]}
        return data

    def _table(self, key: str, counts: EventCounts) -> tuple[dict[str, Any], list[Column], list[str]]:
        """The data, the columns after the labels, and further footnotes."""
        columns = [
            Column("n (%)", f"{start}cases", partial(count_with_percent, among=size), span=f"{name} (N = {size:,})")
            for (start, name), size in zip(self._arms.items(), self.records.sizes, strict=True)
        ]
        return self._data_by_arm(counts), columns, []

    @cached_property
    def _lines(self) -> EventCounts:
        return by_class_and_term(self.records)

    @cached_property
    def _terms(self) -> EventCounts:
        return self._lines.take(self._lines.level == "term")

    def _reaches_cut_off(self) -> Bools:
        """Which of the terms reach the cut-off."""
        return np.asarray((self._terms.people / np.maximum(self.records.sizes, 1) >= self.min_risk).any(axis=1))

    def _counts(self, key: str) -> EventCounts | None:
        """The lines of the table `key`; None if the data do not record that kind of event."""
        if key == "overview":
            return overview(self.records)
        if key == "terms":
            return with_terms(self._lines, self._reaches_cut_off())
        return by_class_and_term(self.records, key) if key in self.records.kinds else None

    @property
    def _events(self) -> str:
        return f"{'treatment-emergent ' if self.records.emergent_only else ''}adverse events"

    @property
    def _subject(self) -> str:
        window = self.records.window
        return f"{self._events} within {counted(window, 'day')} after a dose" if window else self._events

    def table(self, key: str) -> Table:
        """The table that `key` names: "overview", "terms", "serious" or "severe"."""
        key = choice("table", key, TABLES)
        records = self.records
        by_class = records.organ_class is not None and key != "overview"
        by = "system organ class and preferred term" if by_class else "preferred term"
        titles = {"overview": f"overview of {self._subject}", "terms": f"{self._subject} by {by}"}
        title = titles.get(key, f"{key} {self._subject} by {by}").capitalize()
        if (counts := self._counts(key)) is None:
            absent = f"The data do not record which events are {key}."
            return Table(title, {"label": [absent]}, [Column("", "label")], population=records.population)
        data, columns, footnotes = self._table(key, counts)
        footnotes.insert(0, N_MEANS if key == "overview" else f"{N_MEANS} {_ONCE}")
        if key in ("overview", "severe") and "severe" in records.kinds:
            footnotes.append("Severe: recorded as severe or worse, or as grade 3 or higher.")
        if key == "overview" and "related" in records.kinds:
            footnotes.append("Related: recorded as at least possibly related.")
        if key == "overview" and self._not_recorded:
            footnotes.append(f"The data do not record which events are: {'; '.join(self._not_recorded)}.")
        if key == "terms" and self.min_risk:
            hidden = counted(int((~self._reaches_cut_off()).sum()), "term")
            where = _ALL_TESTED if self._level else ""
            footnotes.append(f"Not shown: {hidden} in fewer than {stated(self.min_risk)} of participants{where}.")
        heading = "System organ class, preferred term" if by_class else "Preferred term"
        return Table(
            title,
            {**counts.names, **data, "depth": ((counts.level == "term") & by_class).astype(int)},
            [Column("" if key == "overview" else heading, "label"), *columns],
            indent="depth",
            footnotes=footnotes,
            population=records.population,
        )

    @property
    def _not_recorded(self) -> list[str]:
        return [kind for kind in KINDS if kind not in self.records.kinds]

    @property
    def _level(self) -> float | None:
        """The confidence level, if the arms are compared."""
        return None

    def _grades(self, least: float) -> Table | None:
        if self.records.grade is None:
            return None
        return by_worst_grade(self.records, self._lines, self._arms, self._subject, least)

    @cached_property
    def breakdowns(self) -> Mapping[str, Table | None]:
        """The tables after each dose, by worst grade and of rates, where the data allow."""
        records, arms = self.records, self._arms
        return {
            "windows": after_each_dose(records, arms, self._events) if records.dose_windows else None,
            "grades": self._grades(max(self.min_risk, _COMMON)),
            "rates": incidence_rates(records, arms, self._subject, self._level) if records.at_risk else None,
        }

    @property
    def _follow_up_differs(self) -> bool:
        if not self._level or not self.records.at_risk:
            return False
        mean_days = self.records.at_risk.days / self.records.sizes
        return bool(mean_days.max() > _UNEQUAL_FOLLOW_UP * mean_days.min())

    def tables(self) -> Sequence[Table]:
        """A screen has the overview, what an option asked for, and any events that are counted apart."""
        on_screen = {
            "overview": True,
            "terms": bool(self.min_risk),
            "windows": len({window.days for window in self.records.dose_windows}) > 1,
            "rates": self._follow_up_differs,
        }
        tables = {**{key: self.table(key) for key in TABLES}, **self.breakdowns}
        return [
            *(replace(table, detail=not on_screen.get(key)) for key, table in tables.items() if table is not None),
            *(self.account.tables() if self.account else ()),
            *map(Table.as_detail, self.crossed_over.tables() if self.crossed_over else ()),
        ]

    def rows(self) -> Table:
        """A row for each preferred term."""
        table = self.table("terms")
        data = {key: values for key, values in table.data.items() if key not in ("level", "depth")}
        return replace(table, data=data, indent="").take(np.flatnonzero(table.data["level"] == "term"))

    def summary(self) -> str:
        any_event, *by_kind = overview(self.records).people.tolist()
        of_kind, sizes = dict(zip(self.records.kinds, by_kind, strict=True)), self.records.sizes
        subject = f"up to {self.records.cut}, {self._subject}" if self.records.cut else self._subject
        if any(any_event):
            shares = shares_by_arm(any_event, sizes, self.names if self.unblinded else ())
        else:
            shares = f"none of the {counted(sum(sizes), 'participant')}"
        sentences = [f"{subject.capitalize()} were reported for {shares}."]
        if any(of_kind.get("serious", ())):
            sentences.append(f"Serious adverse events were reported for {shares_again(of_kind['serious'], sizes)}.")
        elif "serious" in of_kind and any(any_event):
            sentences.append("None was serious.")
        if self.account:
            sentences.append(self.account.summary())
        elif any(of_kind.get("fatal", ())):
            sentences.append(f"Fatal adverse events were reported for {shares_again(of_kind['fatal'], sizes)}.")
        return joined(*sentences)

    @property
    def _in_several_classes(self) -> list[str]:
        return [term for term, classes in Counter(self._terms.label).items() if classes > 1]

    def notes(self) -> Sequence[str]:
        terms = self._in_several_classes
        several = f"Coded to more than one system organ class, and counted separately in each: {quoted_list(terms)}."
        return [*self.records.notes, *([several] if terms else [])]

    def methods(self) -> Sequence[str]:
        by = f" that began by {self.records.cut}, among those who had a dose by then," if self.records.cut else ""
        return [f"Participants with {self._subject}{by} were counted. {_ONCE}"]

    def columns(self) -> Mapping[str, str]:
        return self.records.headings

    def fields(self) -> Mapping[str, Any]:
        def lines(counts: EventCounts | None) -> list[dict[str, Any]] | None:
            return None if counts is None else Table("", counts.names | self._data_by_arm(counts), []).records()

        breakdowns = {**self.breakdowns, "grades": self._grades(0)}
        return {
            "rows": self.rows().records(),
            "organ_classes": lines(self._lines.take(self._lines.level == "organ_class")),
            **{key: lines(self._counts(key)) for key in TABLES if key != "terms"},
            **{key: None if table is None else table.records() for key, table in breakdowns.items()},
            **(self.account.fields() if self.account else {}),
            **({"after_crossover": self.crossed_over.fields()} if self.crossed_over else {}),
            "not_recorded": self._not_recorded,
            "min_risk": self.min_risk,
            "cut": self.records.cut,
        }


@dataclass(frozen=True, eq=False, repr=False)
class PooledEvents(EventTables):
    """Adverse events among everyone in the safety analysis set. No arm was read."""

    unblinded = False
    key_starts = ("",)

    @classmethod
    def of(cls, tables: AdamTables, min_risk: float) -> "PooledEvents":
        names = ["All participants"]
        account = Account.of(tables, tables.in_set, pl.repeat(names[0], tables.in_set.size, eager=True), names)
        return cls(tables.records([tables.in_set]), names, min_risk, account=account)

    def _table(self, key: str, counts: EventCounts) -> tuple[dict[str, Any], list[Column], list[str]]:
        data, (people,), _ = super()._table(key, counts)
        return data, [people, Column("Events", "episodes", whole, span=people.span)], []


@dataclass(frozen=True, eq=False, repr=False)
class EventsByGroup(EventTables):
    """Adverse events in any number of groups, which are counted and not compared. `about` heads each table's title."""

    about: str
    footnote: str

    @classmethod
    def after_crossover(cls, tables: AdamTables, groups: Mapping[str, Bools]) -> "EventsByGroup | None":
        """None if no event in these groups, which are rows of ADSL by name, followed a crossover."""
        if (records := tables.after_crossover(list(groups.values()))) is None:
            return None
        note = "Columns give the treatment received in the blinded period. The tables of that period omit these events."
        return cls(records, list(groups), 0, "After a crossover", note)

    def tables(self) -> Sequence[Table]:
        return [
            replace(table, title=f"{self.about}: {table.title.lower()}", footnotes=[*table.footnotes, self.footnote])
            for table in map(self.table, ("overview", "terms", "serious"))
        ]

    def fields(self) -> Mapping[str, Any]:
        return {"groups": self.names, "participants": self.records.sizes, **super().fields()}


@dataclass(frozen=True, eq=False, repr=False)
class EventsByArm(EventTables):
    """Adverse events from ADaM, by the arm received. `comparison` holds the tests of the preferred terms."""

    level: float
    fdr: float
    method: str

    key_starts = ("vaccine_", "control_")

    @classmethod
    def of(
        cls, tables: AdamTables, codes: Sequence[Sequence[str]], min_risk: float, options: tuple[float, float, str]
    ) -> "EventsByArm":
        """The vaccine and control arms with these `codes`, with an account of everyone else's deaths and events."""
        vaccine, control, note = tables.two_arms(*codes)
        tables, groups = tables.with_crossover(control), dict(zip(ARM_NAMES, (vaccine, control), strict=True))
        received = tables.received
        # Another arm may itself be called Vaccine or Control.
        labels = pl.Series([*map(quoted, received.labels), NO_ARM])
        arm = labels.gather(np.where(received.not_given, -1, received.codes))
        for name, members in groups.items():
            arm = arm.set(pl.Series(members), name)
        return cls(
            replace(tables.records([vaccine, control]), arms_note=note),
            ARM_NAMES,
            min_risk,
            *options,
            account=Account.of(tables, vaccine | control, arm, ARM_NAMES),
            crossed_over=EventsByGroup.after_crossover(tables, groups),
        )

    @property
    def _level(self) -> float:
        return self.level

    def _split(self, counts: EventCounts) -> CaseSplit:
        return case_split(*counts.people.T, participants=self.records.sizes)

    @cached_property
    def comparison(self) -> AdverseEvents:
        terms, repeated = self._terms, set(self._in_several_classes)
        labels = [
            f"{term} ({organ_class})" if term in repeated else term
            for term, organ_class in zip(terms.label, terms.organ_class, strict=True)
        ]
        vaccine, control = self.names
        settings = self.level, self.fdr, self.method, self.min_risk, (vaccine, control)
        return AdverseEvents(labels, self._split(terms), *settings)

    def _reaches_cut_off(self) -> Bools:
        return self.comparison.shown

    def _data_by_arm(self, counts: EventCounts) -> dict[str, Any]:
        return risks(self._split(counts), self.level, self.method) | super()._data_by_arm(counts)

    def _table(self, key: str, counts: EventCounts) -> tuple[dict[str, Any], list[Column], list[str]]:
        data, columns, _ = super()._table(key, counts)
        decimals = 1 if max(self.records.sizes) < 1000 else 2
        heading = f"Risk difference, % ({stated(self.level)} CI)"
        keys = ("difference", "difference_lower", "difference_upper")
        columns.append(Column(heading, keys, partial(with_limits, decimals=decimals)))
        footnotes = [
            f"Risk difference: {self.names[0]} minus {self.names[1]}, in percentage points. CI: "
            f"{DIFFERENCE_METHODS[self.method].description}, not adjusted for multiplicity."
        ]
        if key == "terms":
            # Only the terms are tested, so the other lines have no ratio or p-value.
            tested = {name: values for name, values in self.comparison.rows().data.items() if name != "label"}
            for name in tested.keys() - data.keys():
                data[name] = np.full(counts.label.size, None, dtype=object)
                data[name][counts.level == "term"] = tested[name].tolist()
            data = {name: data[name] for name in [*tested, "vaccine_episodes", "control_episodes"]}
            columns.append(Column("q-value", ("q_value", "flagged"), _starred))
            footnotes.append(
                f"q-value: Fisher's exact test, one-sided for an excess {in_arm(self.names[0])}, adjusted over all "
                "preferred terms by Benjamini and Hochberg's procedure. *: flagged at a false discovery rate of "
                f"{stated(self.fdr)}."
            )
        return data, columns, footnotes

    def summary(self) -> str:
        sentences = [super().summary()]
        if self.comparison.labels:
            sentences.append(self.comparison.summary("preferred term"))
        if self._follow_up_differs and self.records.at_risk:
            means = " and ".join(map(whole, self.records.at_risk.days / self.records.sizes))
            sentences.append(
                f"Mean follow-up differs between the arms ({means} days), so the exposure-adjusted incidence rates "
                "are a fairer comparison than the percentages."
            )
        return " ".join(sentences)

    def notes(self) -> Sequence[str]:
        # The note names the arms' codes, which names of the caller's own may be there to hide.
        which = [self.records.arms_note] if tuple(self.names) == ARM_NAMES else []
        return [*which, *super().notes(), *([CAUTION] if self.comparison.labels else [])]

    def methods(self) -> Sequence[str]:
        return [*super().methods(), *self.comparison.methods()]

    def charts(self) -> Sequence[str]:
        return sorted(self.comparison.charts(), reverse=True)

    def subject_of(self, chart: str) -> Result:
        return self.comparison

    def fields(self) -> Mapping[str, Any]:
        return {**super().fields(), "level": self.level, "fdr": self.fdr, "method": self.method}


def _starred(q_value: float | None, flagged: bool | None) -> str:
    return "" if q_value is None else screening_p(q_value) + ("*" if flagged else "")

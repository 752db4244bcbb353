"""The result of `immunogenicity.analyze`: its rows, its decision, and its tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from casesplit.core.arrays import Bools
from casesplit.core.prose import joined
from casesplit.core.result import Result
from casesplit.core.rounding import count_with_percent, counted, listing, percent, stated, versus, whole, with_limits
from casesplit.core.split import ARMS
from casesplit.core.table import Column, Table
from casesplit.immunogenicity import text
from casesplit.immunogenicity.comparison import Measures, Statistics, criteria, response_differences
from casesplit.immunogenicity.settings import Settings

SUCCESS, FAILURE = "success", "failure"
_EVERYONE = ("", "")  # in place of a subgroup's column and label
_FAILURES_NAMED = 4
_CRITERIA_MET = {SUCCESS: "met", FAILURE: "not met", None: ""}


def _limit_keys(name: str) -> tuple[str, str, str]:
    return name, f"{name}_lower", f"{name}_upper"


def _each_arm(show: Callable[[float], str]) -> Callable[[float, float], str]:
    return lambda vaccine, control: f"{show(vaccine)} v {show(control)}"


@dataclass(frozen=True, eq=False, repr=False)
class Immunogenicity(Result):
    """Titres by assay, visit and arm, their comparison, and the `decision`: success, failure, or None with no margin.

    `groups` holds each arm's participants under its name: the vaccine's and then any control's, or each lot's.
    `undecided` says why the protocol's margins are not tested here. `labels` has what tables call any column.
    """

    measures: Measures
    groups: Mapping[str, Bools]
    arm_notes: Sequence[str] = ()
    undecided: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    title = "Immunogenicity"

    @property
    def settings(self) -> Settings:
        return self.measures.settings

    @cached_property
    def _members(self) -> dict[tuple[str, str], dict[str, Bools]]:
        """Each arm's participants: in all, and in each subgroup."""
        subgroups = {_EVERYONE: np.ones(len(self.measures.samples.ids), dtype=bool), **self.measures.subgroups}
        return {key: {name: arm & within for name, arm in self.groups.items()} for key, within in subgroups.items()}

    @cached_property
    def _described(self) -> dict[tuple[str, str], dict[str, Statistics]]:
        describe = self.measures.describe
        return {key: {name: describe(arm) for name, arm in arms.items()} for key, arms in self._members.items()}

    def _compared(self, subgroup: tuple[str, str]) -> Iterator[Statistics]:
        """The figures of each pair of arms, or of the only arm. Subgroups decide nothing."""
        described, members, deciding = self._described[subgroup], self._members[subgroup], self.measures.deciding
        for pair in combinations(self.groups, min(2, len(self.groups))):
            statistics: Statistics = {}
            for arm, name in zip(ARMS, pair, strict=False):
                statistics[arm] = np.full(deciding.shape, name, dtype=object)
                statistics |= {f"{arm}_{key}": values for key, values in described[name].items()}
            if len(pair) == 2:
                statistics |= self.measures.ratios(members[pair[0]], members[pair[1]])
                statistics |= response_differences(described[pair[0]], described[pair[1]], self.settings.level)
            if subgroup == _EVERYONE:
                statistics["decision"] = np.full(deciding.shape, None)
                if deciding.any():
                    passes = np.logical_and.reduce(list(criteria(statistics, self.settings).values()))
                    statistics["decision"][deciding] = np.where(passes, SUCCESS, FAILURE)[deciding]
            yield statistics

    def _as_rows(self, parts: Sequence[Statistics]) -> Statistics:
        """Columns with a row for each assay, visit and part, in that order."""
        samples = self.measures.samples
        assay, visit, _ = np.indices((len(samples.assays), len(samples.visits), len(parts))).reshape(3, -1)
        labels = {"assay": np.array(samples.assays, object)[assay], "visit": np.array(samples.visits, object)[visit]}
        return labels | {key: np.stack([part[key] for part in parts], axis=-1).ravel() for key in parts[0]}

    def _by_arm(self, subgroup: tuple[str, str]) -> Statistics:
        shape, described = self.measures.deciding.shape, self._described[subgroup]
        return self._as_rows([{"arm": np.full(shape, name, object), **each} for name, each in described.items()])

    @cached_property
    def by_arm(self) -> Statistics:
        """Columns with a row for each assay, visit and arm."""
        return self._by_arm(_EVERYONE)

    @cached_property
    def statistics(self) -> Statistics:
        """The columns of `rows`: a row for each assay, visit and pair of arms."""
        return self._as_rows(list(self._compared(_EVERYONE)))

    @cached_property
    def _subgroup_statistics(self) -> dict[tuple[str, str], Statistics]:
        return {key: self._as_rows(list(self._compared(key))) for key in self.measures.subgroups}

    @cached_property
    def later_rows(self) -> Bools:
        """The rows of `statistics` that are after the baseline."""
        samples = self.measures.samples
        return np.isin(self.statistics["visit"], [samples.visits[visit] for visit in samples.later_visits])

    @property
    def decision(self) -> str | None:
        if not self.settings.decides:
            return None
        decisions = set(self.statistics["decision"]) - {None}
        return SUCCESS if decisions == {SUCCESS} else FAILURE

    def _name_of(self, row: int) -> str:
        statistics = self.statistics
        pair = f" ({statistics['vaccine'][row]} v {statistics['control'][row]})" if self.settings.lots else ""
        assay = f"for {statistics['assay'][row]} " if len(self.measures.samples.assays) > 1 else ""
        return f"{assay}at {statistics['visit'][row]}{pair}"

    def _failures(self) -> Iterator[str]:
        """A sentence for each criterion that some comparison does not meet."""
        statistics = self.statistics
        failed = statistics["decision"] == FAILURE
        measured = (statistics["vaccine_participants"] > 0) & (statistics["control_participants"] > 0)
        causes = {"an arm has no titre": ~measured}
        for name, met in criteria(statistics, self.settings).items():
            causes[f"{name} does not meet its criterion"] = measured & ~met
        for cause, applies in causes.items():
            if (rows := np.flatnonzero(failed & applies)).size:
                names = listing([self._name_of(row) for row in rows.tolist()], _FAILURES_NAMED)
                yield text.sentence(f"{cause} {names}")

    def conclusion(self) -> str:
        """The decision in words, with the figures if there is just one comparison."""
        settings, statistics = self.settings, self.statistics
        rows = np.flatnonzero(statistics["decision"].astype(bool) if settings.decides else self.later_rows)
        sentences = [self.undecided]
        if settings.decides:
            claim = text.claim(bool(settings.lots), settings.margin, settings.response_margin)
            sentences.append(text.sentence(f"{claim} is {'shown' if self.decision == SUCCESS else 'not shown'}"))
            if rows.size > 1:
                visits = listing(list(dict.fromkeys(statistics["visit"][rows])))
                passed = (statistics["decision"] == SUCCESS).sum()
                how_many = f"{passed or ('neither' if rows.size == 2 else 'none')} of the {rows.size}"
                if passed == rows.size:
                    how_many = "both" if passed == 2 else f"all {passed}"
                sentences.append(f"The criteria are met in {how_many} comparisons at {visits}.")
            sentences += self._failures()
        if rows.size == 1:
            row = {key: values[rows[0]] for key, values in statistics.items()}
            sentences.append(text.one_comparison(row, settings))
        return joined(*sentences)

    def summary(self) -> str:
        in_set = self.measures.samples.in_set
        sizes = {name: int((arm & in_set).sum()) for name, arm in self.groups.items()}
        by_arm = "; ".join(f"{name}, {whole(size)}" for name, size in sizes.items())
        total = counted(sum(sizes.values()), "participant")
        return f"{self.conclusion()} The analysis set has {total} ({by_arm}).".strip()

    def _table(self, title: str, data: Statistics, columns: Sequence[Column], footnotes: Sequence[str]) -> Table:
        samples = self.measures.samples
        group = "group" if "group" in data else "assay" if len(samples.assays) > 1 else ""
        columns = [Column("Visit", "visit"), *columns]
        return Table(title, data, columns, group=group, footnotes=footnotes, population=samples.population)

    def _titre_table(self, title: str, data: Statistics) -> Table:
        settings, interval = self.settings, f"({stated(self.settings.level)} CI)"
        columns = [Column("Arm", "arm"), Column("N", "participants", whole)]
        for key, heading in (("below_lloq", "Below LLOQ, n (%)"), ("above_uloq", "Above ULOQ, n (%)")):
            if data[key].any():
                columns.append(Column(heading, (key, "participants"), count_with_percent))
        columns.append(Column(f"GMT {interval}", _limit_keys("gmt"), text.titre_with_limits))
        if self.measures.samples.baseline is not None:
            columns.append(Column(f"GMFR {interval}", _limit_keys("gmfr"), text.titre_with_limits))
        if data["assessed"].any():
            columns.append(Column("n/N", ("responders", "assessed"), text.out_of, span="Seroresponse"))
            columns.append(Column(f"% {interval}", _limit_keys("response"), with_limits, span="Seroresponse"))
        if settings.threshold and settings.response != "threshold":
            span = "At or above the threshold"
            columns.append(Column("n", "at_threshold", whole, span=span))
            columns.append(Column(f"% {interval}", _limit_keys("threshold_share"), with_limits, span=span))
        return self._table(title, data, columns, [text.definitions(self.measures)])

    def _comparison_table(self, title: str, data: Statistics) -> Table:
        settings, interval = self.settings, f"({stated(self.settings.level)} CI)"
        columns = [Column("Lots", ("vaccine", "control"), "{} v {}".format, text=True)] if settings.lots else []
        analysed = "paired" if settings.ancova else "participants"
        columns.append(Column("N", (f"vaccine_{analysed}", f"control_{analysed}"), versus))
        heading, gmt = ("Adjusted GMTs", "adjusted_gmt") if settings.adjusted else ("GMTs", "gmt")
        columns.append(Column(heading, (f"vaccine_{gmt}", f"control_{gmt}"), _each_arm(text.titre)))
        columns.append(Column(f"GMT ratio {interval}", _limit_keys("ratio"), text.ratio_with_limits))
        if settings.censoring == "both" and data["modelled"].any():
            heading = f"Censored-normal model {interval}"
            columns.append(Column(heading, _limit_keys("model_ratio"), text.ratio_with_limits))
        if data["vaccine_assessed"].any():
            rates = _each_arm(lambda rate: percent(rate).removesuffix("%"))
            columns.append(Column("Seroresponse, %", ("vaccine_response", "control_response"), rates))
            heading = f"Difference, % {interval}"
            columns.append(Column(heading, _limit_keys("response_difference"), with_limits))
        footnotes = [text.ratio_method(settings), text.definitions(self.measures)]
        if settings.decides and "decision" in data:
            columns.append(Column("Criteria", "decision", _CRITERIA_MET.__getitem__, text=True))
            footnotes.insert(0, text.criteria_text(settings))
        return self._table(title, data, columns, footnotes)

    def _of_subgroups(self, parts: Mapping[tuple[str, str], Statistics]) -> Statistics:
        """The subgroups' rows in one table, each under a heading of its assay and subgroup."""
        stacked = {key: np.concatenate([part[key] for part in parts.values()]) for key in next(iter(parts.values()))}
        by, subgroup = np.repeat(np.array(list(parts), object), stacked["assay"].size // len(parts), axis=0).T
        assay = stacked["assay"] + ", " if len(self.measures.samples.assays) > 1 else ""
        label = np.array([self.labels.get(heading, heading) for heading in by], object)
        return {"by": by, "subgroup": subgroup, "group": assay + label + ": " + subgroup, **stacked}

    @property
    def compared(self) -> str:
        return "each pair of lots" if self.settings.lots else " against ".join(self.groups)

    @property
    def _compares(self) -> bool:
        return len(self.groups) > 1 and bool(self.later_rows.any())

    def rows(self) -> Table:
        if len(self.groups) == 1:
            return Table(self.title, self.statistics, [Column("Assay", "assay"), Column("Visit", "visit")])
        return self._comparison_table(f"Comparison of titres: {self.compared}", self.statistics)

    def tables(self) -> Sequence[Table]:
        def later(data: Statistics) -> Statistics:
            rows = np.resize(self.later_rows, data["visit"].size)
            return {key: values[rows] for key, values in data.items()}

        # Where margins are tested, the comparison is what was asked for, unless a threshold's figures were too.
        is_detail = self._compares and self.settings.decides and not self.settings.threshold
        tables = []
        if self._compares:
            tables.append(self._comparison_table(f"Comparison of titres: {self.compared}", later(self.statistics)))
        tables.append(replace(self._titre_table("Titres by visit and arm", self.by_arm), detail=is_detail))
        if subgroups := self.measures.subgroups:
            if self._compares:
                data = later(self._of_subgroups(self._subgroup_statistics))
                tables.append(self._comparison_table("Comparison of titres by subgroup", data))
            data = self._of_subgroups({key: self._by_arm(key) for key in subgroups})
            tables.append(replace(self._titre_table("Titres by subgroup", data), detail=is_detail))
        return tables

    def notes(self) -> Sequence[str]:
        return [*text.cautions(self.measures, self.statistics), *self.arm_notes, *self.measures.samples.notes]

    def methods(self) -> Sequence[str]:
        return text.methods(self.measures, compares=len(self.groups) > 1)

    def columns(self) -> Mapping[str, str]:
        return self.measures.samples.headings

    def charts(self) -> Sequence[str]:
        return [*(["gmt_ratios"] if self._compares else []), "gmt", "reverse_cumulative"]

    def fields(self) -> Mapping[str, Any]:
        settings, samples = self.settings, self.measures.samples
        fields = {
            "decision": self.decision,
            "baseline": None if samples.baseline is None else samples.visits[samples.baseline],
            "population": samples.population,
            **{key: getattr(settings, key) for key in ("margin", "response_margin", "min_ratio", "censoring", "level")},
            "rows": _records(self.statistics),
        }
        if self.measures.subgroups:
            fields["subgroups"] = _records(self._of_subgroups(self._subgroup_statistics))
        return fields


def _records(statistics: Statistics) -> list[dict[str, Any]]:
    return Table("", {key: values.tolist() for key, values in statistics.items() if key != "group"}, []).records()

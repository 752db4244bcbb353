"""Synthetic ADSL, ADTTE, ADAE, ADIS and ADFACE with stated numbers of participants and cases. No row is a real person.

The totals are given, and chance decides only who has each case and when. Dates are held as days from 1970.
"""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from casesplit.cohorts.follow_up import day_number
from casesplit.core.arrays import Bools, Ints

_NEVER = 10**6  # the day of something that does not happen
_SITES = 12
# Of those outside the per-protocol set, these shares had no dose, missed the last, and were infected at baseline.
_EXCLUSIONS = {"Not vaccinated": 0.04, "Incomplete vaccination": 0.46, "Infected at baseline": 0.5}
_YEARLY_DROPOUT = 0.04
_REASONS_FOR_LEAVING = {"WITHDRAWAL BY SUBJECT": 0.6, "LOST TO FOLLOW-UP": 0.37, "DEATH": 0.03}
_DAYS_BETWEEN_EPISODES = 15
DAYS_WATCHED = 28
_LLOQ, _ULOQ = 10, 5120
_SD_OF_LOG10_TITRES = 0.33  # between participants, and as much again within each
# Each term's organ class, its risk with a vaccine and in the control arm, and the share of its events that are serious.
ADVERSE_EVENTS = {
    "Injection site pain": ("General disorders and administration site conditions", 0.12, 0.03, 0),
    "Fatigue": ("General disorders and administration site conditions", 0.06, 0.04, 0),
    "Pyrexia": ("General disorders and administration site conditions", 0.03, 0.005, 0.005),
    "Headache": ("Nervous system disorders", 0.05, 0.04, 0),
    "Syncope": ("Nervous system disorders", 0.001, 0.001, 0.2),
    "Myalgia": ("Musculoskeletal and connective tissue disorders", 0.04, 0.015, 0),
    "Nausea": ("Gastrointestinal disorders", 0.012, 0.01, 0),
    "Appendicitis": ("Infections and infestations", 0.0006, 0.0006, 1),
}
# Each solicited reaction's kind, and its risk after a first dose of a vaccine and in the control arm.
_REACTIONS = {
    "PAIN AT INJECTION SITE": ("ADMINISTRATION SITE", 0.8, 0.17),
    "REDNESS": ("ADMINISTRATION SITE", 0.08, 0.01),
    "FATIGUE": ("SYSTEMIC", 0.4, 0.27),
    "HEADACHE": ("SYSTEMIC", 0.33, 0.25),
    "FEVER": ("SYSTEMIC", 0.05, 0.005),
}
_DIARY_DAYS = 7
_OF_SPECIAL_INTEREST = "Syncope"
_FATAL_EVENT = {
    "AESEV": "SEVERE",
    "AESER": "Y",
    "AEREL": "NOT RELATED",
    "AEACN": "NOT APPLICABLE",
    "AEOUT": "FATAL",
    "MAAEFL": "Y",
}


@dataclass(frozen=True, kw_only=True)
class Arm:
    """`opens` is its first day of enrolment, if that is later than the trial's. `clusters` are randomised whole."""

    name: str
    randomised: int
    per_protocol: int
    opens: datetime.date | None = None
    clusters: int = 0


@dataclass(frozen=True, kw_only=True)
class CaseGroup:
    """So many cases in each arm, with onsets after the date `after` and up to the date `by`.

    Attributes:
        kind: A label, such as a severity or a serotype, by which a parameter picks its cases.
        dose: The dose, counted from 1, that `days` are measured from; by default the last.
        days: The first and last day after that dose on which an onset may fall.
        per_protocol: Whether the cases are in the per-protocol set, or outside it.
        randomised: The first and last date on which those who fall ill were randomised.
        clusters: The cases fall in so many clusters of each arm.
        repeated: Whether a participant may have several.
    """

    split: Sequence[int]
    by: datetime.date = datetime.date.max
    after: datetime.date = datetime.date.min
    kind: str = ""
    dose: int = 0
    days: Sequence[int] = (15, _NEVER)
    per_protocol: bool = True
    randomised: Sequence[datetime.date] = (datetime.date.min, datetime.date.max)
    clusters: int = 0
    repeated: bool = False


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """The rows of ADTTE for one PARAMCD, or for one season of it.

    Attributes:
        origin: The column of ADSL from which time runs.
        kinds: The kinds of case that count; by default all.
        season: Its number, with the dates `after` which it starts and `by` which it ends.
        censored_at: A column of ADSL at which follow-up is censored.
        episodes: Whether every episode has a row, and not only the first.
        exposure: The ratio of the arms' per-protocol person-time, from `lag` to `limit` days after the origin.
    """

    code: str
    label: str
    origin: str
    kinds: Sequence[str] | None = None
    season: int | None = None
    after: datetime.date = datetime.date.min
    by: datetime.date = datetime.date.max
    censored_at: str | None = None
    episodes: bool = False
    exposure: Sequence[float] = ()
    lag: int = 0
    limit: int = _NEVER


@dataclass(frozen=True, kw_only=True)
class Assay:
    """The rows of ADIS for one PARAMCD: titres in twofold dilutions, about each arm's `gmts` at each visit."""

    code: str
    label: str
    gmts: Sequence[Sequence[float]]


class SyntheticTrial:
    """A trial that randomises between the two dates `enrolment`, and whose data run to `end`. The control is last.

    `doses` are the days of the doses, from randomisation. Between the two dates `crossover`, controls get the vaccine.
    `visits` are the study days on which blood is drawn, with the baseline first. About `diaries` participants keep one.
    """

    def __init__(
        self,
        *,
        enrolment: Sequence[datetime.date],
        end: datetime.date,
        arms: Sequence[Mapping[str, Any]],
        cases: Sequence[Mapping[str, Any]] = (),
        parameters: Sequence[Mapping[str, Any]] = (),
        visits: Sequence[int] = (),
        assays: Sequence[Mapping[str, Any]] = (),
        doses: Sequence[int] = (0,),
        ages: Sequence[int] = (18, 85),
        crossover: Sequence[datetime.date] = (),
        diaries: int = 0,
    ) -> None:
        self.random = np.random.default_rng(1)
        self.arms = [Arm(**arm) for arm in arms]
        self.parameters = [Parameter(**parameter) for parameter in parameters]
        self.visits, self.assays = visits, [Assay(**assay) for assay in assays]
        self.end, self.ages, self.diaries = day_number(end), ages, diaries
        self._randomise(enrolment)
        self._vaccinate(doses, crossover)
        self.cases = pl.DataFrame(schema={"person": pl.Int64, "onset": pl.Int64, "kind": pl.String})
        for group in cases:
            self._add_cases(CaseGroup(**group))

    def tables(self) -> dict[str, pl.DataFrame]:
        """ADSL and ADAE, with any ADTTE, ADIS and ADFACE, by their names in lower case."""
        adsl = self._adsl()
        tables = {"adsl": adsl}
        if self.parameters:
            adtte = pl.concat([self._adtte(parameter, adsl) for parameter in self.parameters], how="diagonal")
            tables["adtte"] = adtte.select(column for column in adtte if column.count())
        tables["adae"] = pl.concat(self._adae(adsl)).sort("USUBJID", "ASTDT", "AEDECOD")
        if self.assays:
            tables["adis"] = pl.concat(self._adis(adsl)).sort("USUBJID", "PARAMCD", "AVISITN")
        if self.diaries:
            tables["adface"] = pl.concat(self._adface(adsl)).sort("USUBJID", "ATPTREF", "FAOBJ", "ATPTN")
        return tables

    def _randomise(self, enrolment: Sequence[datetime.date]) -> None:
        """Each participant's arm, day of randomisation, cluster, and reason for exclusion from the per-protocol set."""
        arms, days, clusters, exclusions = [], [], [], []
        for number, arm in enumerate(self.arms):
            arms.append(np.full(arm.randomised, number))
            cluster = np.arange(arm.randomised) % (arm.clusters or arm.randomised)
            first, last = day_number(arm.opens or enrolment[0]), day_number(enrolment[1])
            days.append(np.linspace(first, last, cluster.max() + 1).round().astype(int)[cluster])
            clusters.append(cluster)
            reasons = self._choose(_EXCLUSIONS, arm.randomised)
            reasons[self.random.permutation(arm.randomised)[: arm.per_protocol]] = ""
            exclusions.append(reasons)
        self.size = sum(arm.randomised for arm in self.arms)
        order = np.lexsort((self.random.random(self.size), np.concatenate(days)))
        self.arm, self.cluster = np.concatenate(arms)[order], np.concatenate(clusters)[order]
        self.exclusion = np.concatenate(exclusions)[order]
        self.dates: dict[str, Ints] = {"RANDDT": np.concatenate(days)[order]}

    def _vaccinate(self, doses: Sequence[int], crossover: Sequence[datetime.date]) -> None:
        """The days of the doses, of leaving the trial, and of the crossover."""
        randomised, undosed = self.dates["RANDDT"], self.exclusion == "Not vaccinated"
        incomplete = (self.exclusion == "Incomplete vaccination") & (len(doses) > 1)
        self.exclusion[(self.exclusion == "Incomplete vaccination") & ~incomplete] = "Infected at baseline"
        self.doses = [np.where(undosed, _NEVER, randomised + day) for day in doses]
        self.doses[-1][incomplete] = _NEVER
        self.dates |= {f"DOSE{number}DT": days for number, days in enumerate(self.doses, start=1)}
        # Nobody in the per-protocol set leaves before their cases would count.
        stay = doses[-1] + DAYS_WATCHED + self.random.exponential(365 / _YEARLY_DROPOUT, self.size).astype(int)
        stay[incomplete] = self.random.integers(1, 2 * doses[-1] + 2, incomplete.sum())
        stay[undosed] = 0
        self.dates["EOSDT"] = np.where(randomised + stay < self.end, randomised + stay, _NEVER)
        self.last_day = np.minimum(self.dates["EOSDT"], self.end)
        for days in self.doses:
            days[days > self.last_day] = _NEVER
        if crossover:
            visit = self.random.integers(day_number(crossover[0]), day_number(crossover[1]), self.size)
            self.dates["CROSSDT"] = np.where(visit < self.last_day, visit, _NEVER)
            self.dates["VACCDT"] = np.where(self._is_control, self.dates["CROSSDT"], self.doses[0])

    @property
    def _is_control(self) -> Bools:
        return np.asarray(self.arm == len(self.arms) - 1)

    def _choose(self, shares: Mapping[str, float], size: int) -> Any:
        return self.random.choice(list(shares), size, p=list(shares.values()))

    def _add_cases(self, group: CaseGroup) -> None:
        """Give each arm its cases. A participant's chance of one is in proportion to their days at risk."""
        dose, randomised = self.doses[group.dose - 1], self.dates["RANDDT"]
        first = np.maximum(dose + group.days[0], day_number(group.after) + 1)
        last = np.minimum(np.minimum(dose + group.days[1], self.last_day), day_number(group.by))
        eligible = (self.exclusion == "") == group.per_protocol
        eligible &= (randomised >= day_number(group.randomised[0])) & (randomised <= day_number(group.randomised[1]))
        eligible[self.cases["person"].to_numpy()] = False
        days = np.where(eligible, np.maximum(last - first + 1, 0), 0)
        for arm, count in enumerate(group.split):
            if not count:
                continue
            weights = np.where(self.arm == arm, days, 0)
            if group.repeated:
                people, since = self._draw_episodes(weights, count)
            else:
                people = self._draw_people(weights, count, group.clusters)
                since = self.random.integers(days[people])
            drawn = pl.DataFrame({"person": people, "onset": first[people] + since})
            self.cases = self.cases.vstack(drawn.with_columns(kind=pl.lit(group.kind)))

    def _draw_people(self, weights: Ints, count: int, clusters: int) -> Ints:
        """So many different people. With `clusters`, they are dealt in turn to so many, evenly spread over time."""
        if not clusters:
            return self.random.choice(self.size, count, replace=False, p=weights / weights.sum())
        at_risk = np.unique(self.cluster[weights > 0])
        affected = at_risk[np.linspace(0, at_risk.size - 1, clusters).astype(int)]
        members = [np.flatnonzero((weights > 0) & (self.cluster == cluster)) for cluster in affected]
        return np.array([members[case % clusters][case // clusters] for case in range(count)], dtype=np.int64)

    def _draw_episodes(self, days: Ints, count: int) -> tuple[Ints, Ints]:
        """Whose each episode is, and its day at risk. Some people are frailer than others, by a gamma distribution."""
        slots = days // _DAYS_BETWEEN_EPISODES
        people = np.repeat(np.arange(self.size), slots)
        slot = np.arange(people.size) - np.repeat(np.cumsum(slots) - slots, slots)
        frailty = self.random.gamma(1, size=self.size)[people]
        chosen = self.random.choice(people.size, count, replace=False, p=frailty / frailty.sum())
        jitter = self.random.integers(_DAYS_BETWEEN_EPISODES, size=self.size)
        return people[chosen], slot[chosen] * _DAYS_BETWEEN_EPISODES + jitter[people[chosen]]

    def _adsl(self) -> pl.DataFrame:
        names = np.array([arm.name for arm in self.arms])[self.arm]
        dosed, left = self.doses[0] < _NEVER, self.dates["EOSDT"] < _NEVER
        reasons = np.where(dosed, self._choose(_REASONS_FOR_LEAVING, self.size), "WITHDRAWAL BY SUBJECT")
        age = self.random.integers(self.ages[0], self.ages[1] + 1, self.size)
        older = 65 if self.ages[1] > 70 else (self.ages[0] + self.ages[1] + 1) // 2
        columns = {
            "STUDYID": np.full(self.size, "SYNTHETIC"),
            "USUBJID": [f"SYN-{number:05}" for number in range(1, self.size + 1)],
            "SITEID": self.random.integers(101, 101 + _SITES, self.size),
            "REGION1": self._choose({"North": 0.6, "South": 0.4}, self.size),
            "AGE": age,
            "AGEGR1": np.where(age < older, f"Under {older}", f"{older} or over"),
            "SEX": self._choose({"F": 0.5, "M": 0.5}, self.size),
            "TRT01P": names,
            "TRT01A": np.where(dosed, names, ""),
            "ITTFL": np.full(self.size, "Y"),
            "SAFFL": np.where(dosed, "Y", "N"),
            "PPROTFL": np.where(self.exclusion == "", "Y", "N"),
            "PPEXREAS": self.exclusion,
            "TRTSDT": _as_dates(self.doses[0]),
            **{name: _as_dates(days) for name, days in self.dates.items()},
            "EOSSTT": np.where(left, "DISCONTINUED", "ONGOING"),
            "DCSREAS": np.where(left, reasons, ""),
            "DTHFL": np.where(left & (reasons == "DEATH"), "Y", ""),
            "DTHDT": _as_dates(np.where(reasons == "DEATH", self.dates["EOSDT"], _NEVER)),
        }
        if self.arms[0].clusters:
            _, cluster = np.unique([self.dates["RANDDT"], self.arm, self.cluster], axis=1, return_inverse=True)
            columns["CLUSTER"] = cluster.ravel() + 1  # numpy 2.0.0 gives it a second axis
        return pl.DataFrame(columns).with_columns(pl.col(pl.String).replace("", None))

    def _adtte(self, parameter: Parameter, adsl: pl.DataFrame) -> pl.DataFrame:
        """A row for each participant who reached the origin, or for each of their intervals between episodes."""
        start = np.maximum(self.dates[parameter.origin], day_number(parameter.after) + 1)
        stop = np.minimum(self.last_day, day_number(parameter.by))
        if parameter.censored_at:
            stop = np.minimum(stop, self.dates[parameter.censored_at])
        cases = self.cases if parameter.kinds is None else self.cases.filter(pl.col("kind").is_in(parameter.kinds))
        cases = cases.filter(cases["onset"].to_numpy() <= stop[cases["person"].to_numpy()])
        ill = np.zeros(self.size, dtype=bool)
        if not parameter.episodes:
            stop[cases["person"].to_numpy()], ill[cases["person"].to_numpy()] = cases["onset"], True
        if parameter.exposure:
            stop = self._with_exposure(parameter, start, stop)
        censored = pl.DataFrame({"person": np.flatnonzero(~ill), "onset": stop[~ill]})
        rows = pl.concat([cases, censored], how="diagonal").unique(["person", "onset"], keep="first")
        rows = rows.sort("person", "onset").filter(pl.col("onset") >= pl.lit(pl.Series(start)).gather(pl.col("person")))
        people, day = rows["person"].to_numpy(), rows["onset"].to_numpy()
        first = np.where(np.diff(people, prepend=-1) == 0, np.roll(day, 1) + 1, start[people])
        return (
            adsl[people]
            .select("STUDYID", "USUBJID", TRTP="TRT01P")
            .with_columns(
                PARAMCD=pl.lit(parameter.code),
                PARAM=pl.lit(parameter.label),
                APERIOD=pl.lit(parameter.season, pl.Int64),
                STARTDT=_as_dates(first),
                ADT=_as_dates(day),
                AVAL=day - first + 1,
                CNSR=rows["kind"].is_null().cast(pl.Int8),
                EVNTDESC=rows["kind"].replace("", None),
            )
        )

    def _with_exposure(self, parameter: Parameter, start: Ints, stop: Ints) -> Ints:
        """The last days of follow-up, once enough people in an arm are censored on their first day at risk."""
        counted_to = np.minimum(stop, start + parameter.limit)
        days = np.where(self.exclusion == "", np.maximum(counted_to - start + 1 - parameter.lag, 0), 0)
        totals, wanted = np.bincount(self.arm, days), np.array(parameter.exposure)
        surplus = totals - wanted * (totals / wanted).min()
        spare = np.maximum(days - 1, 0)
        spare[self.cases["person"].to_numpy()] = 0
        stop = stop.copy()
        for arm, to_remove in enumerate(surplus.round().astype(int)):
            people = self.random.permutation(np.flatnonzero(self.arm == arm))
            removed = np.diff(np.minimum(np.cumsum(spare[people]), to_remove), prepend=0)
            stop[people] = np.where(removed > 0, counted_to[people] - removed, stop[people])
        return stop

    def _adis(self, adsl: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The titres of each visit and assay, for those who had a dose and were still in the trial."""
        personal_level = self.random.normal(size=self.size)
        for place, day in enumerate(self.visits):
            drawn = self.doses[0] + day - 1 + (self.random.integers(4, size=self.size) if place else 0)
            for assay in self.assays:
                spread = 10 ** (_SD_OF_LOG10_TITRES * (personal_level + self.random.normal(size=self.size)))
                titre = _LLOQ * 2 ** np.rint(np.log2(np.array(assay.gmts)[self.arm, place] * spread / _LLOQ))
                reported = np.select(
                    [titre < _LLOQ, titre > _ULOQ], [f"<{_LLOQ}", f">{_ULOQ}"], titre.astype(int).astype(str)
                )
                yield adsl.select(
                    "STUDYID",
                    "USUBJID",
                    PARAMCD=pl.lit(assay.code),
                    PARAM=pl.lit(assay.label),
                    AVISIT=pl.lit(f"Day {day}"),
                    AVISITN=day,
                    ADT=_as_dates(drawn),
                    ABLFL=pl.lit(None if place else "Y", pl.String),
                    ISSTRESC=pl.Series(reported),
                    AVAL=pl.Series(titre.clip(_LLOQ // 2, _ULOQ)),
                    ISLLOQ=_LLOQ,
                    ISULOQ=_ULOQ,
                ).filter(drawn <= self.last_day)

    def _adface(self, adsl: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Each day's severity of each reaction. It eases by a grade a day, and is commoner after later doses."""
        keepers = np.arange(0, self.size, self.size // self.diaries)
        people, day = np.repeat(keepers, _DIARY_DAYS), np.tile(np.arange(1, _DIARY_DAYS + 1), keepers.size)
        rows, control = adsl.select("USUBJID")[people], self._is_control[keepers]
        for number, dosed in enumerate(self.doses, start=1):
            date, filled_in = dosed[people] + day - 1, self.random.random(people.size) > 0.05
            for reaction, (kind, vaccine_risk, control_risk) in _REACTIONS.items():
                risk = np.where(control, control_risk, 1 - (1 - vaccine_risk) ** number)
                gravity = self.random.random(keepers.size) / risk
                worst = np.repeat(np.digitize(gravity, [1, 0.35, 0.05]), _DIARY_DAYS)
                since = day - np.repeat(self.random.integers(1, 4, keepers.size), _DIARY_DAYS)
                grade = np.where(since < 0, 0, np.maximum(worst - since, 0))
                yield rows.with_columns(
                    FAOBJ=pl.lit(reaction),
                    FATESTCD=pl.lit("SEV"),
                    PARCAT2=pl.lit(kind),
                    ATPTREF=pl.lit(f"VACCINATION {number}"),
                    ATPTN=day,
                    ADT=_as_dates(date),
                    AVALC=pl.Series(["NONE", "MILD", "MODERATE", "SEVERE"]).gather(grade),
                ).filter(filled_in & (date <= self.last_day[people]))

    def _adae(self, adsl: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The events of each term, within four weeks of a dose, and then the event of which each death came."""
        for term, (organ_class, vaccine_risk, control_risk, serious) in ADVERSE_EVENTS.items():
            affected = self.random.random(self.size) < np.where(self._is_control, control_risk, vaccine_risk)
            dose = np.choose(self.random.integers(len(self.doses), size=self.size), self.doses)
            day = self.random.integers(DAYS_WATCHED, size=self.size)
            affected &= dose + day <= self.last_day
            onset, gravity = (dose + day)[affected], self.random.random(affected.sum())
            end, severe = onset + self.random.geometric(0.3, onset.size), gravity < max(serious, 0.02)
            over = end <= self.last_day[affected]
            yield _events(
                adsl.filter(affected),
                term,
                organ_class,
                ASTDT=_as_dates(onset),
                AENDT=_as_dates(np.where(over, end, _NEVER)),
                AESEV=np.select([severe, gravity < 0.3], ["SEVERE", "MODERATE"], "MILD"),
                AESER=np.where(gravity < serious, "Y", "N"),
                AEREL=np.where((day[affected] < 7) & (serious < 1), "RELATED", "NOT RELATED"),
                AEACN=np.where(severe & (self.doses[-1][affected] == _NEVER), "DRUG WITHDRAWN", "DOSE NOT CHANGED"),
                AEOUT=np.where(over, "RECOVERED/RESOLVED", "NOT RECOVERED/NOT RESOLVED"),
                MAAEFL=np.where(gravity < max(serious, 0.1), "Y", "N"),
            )
        yield _events(
            adsl.filter(DTHFL="Y"),
            "Myocardial infarction",
            "Cardiac disorders",
            ASTDT=pl.col("DTHDT"),
            AENDT=pl.col("DTHDT"),
            **{name: pl.lit(value) for name, value in _FATAL_EVENT.items()},
        )


def _events(people: pl.DataFrame, term: str, organ_class: str, **columns: Any) -> pl.DataFrame:
    """A row of ADAE for each of these rows of ADSL."""
    rows = people.with_columns(AEBODSYS=pl.lit(organ_class), AEDECOD=pl.lit(term), **columns)
    special = "Y" if term == _OF_SPECIAL_INTEREST else "N"
    return rows.select(
        "STUDYID", "USUBJID", "AEBODSYS", "AEDECOD", *columns, AESIFL=pl.lit(special), TRTEMFL=pl.lit("Y")
    )


def _as_dates(days: Ints) -> pl.Series:
    series = pl.Series(days).cast(pl.Int32)
    return series.set(series >= _NEVER, None).cast(pl.Date)

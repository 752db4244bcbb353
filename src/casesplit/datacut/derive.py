"""From a trial's files to its list of participants at one cut, and every analysis that selects from it."""

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from casesplit.cohorts import planned
from casesplit.cohorts.build import build_cohort
from casesplit.cohorts.records.layout import COLUMN_ROLES, SharedTable
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.errors import InputError, option, quoted, worded_by
from casesplit.core.options import codes
from casesplit.data.columns import candidates, spelling
from casesplit.data.roles import TIMED_FIELDS
from casesplit.data.settings import DataSettings, Selection
from casesplit.datacut import arms, further_analyses, outcomes, participants
from casesplit.datacut.arms import Arms, Comparison, Pair
from casesplit.datacut.inputs import Inputs
from casesplit.datacut.participants import SubjectTable
from casesplit.datacut.sections.adverse_events import SafetyData, read_safety
from casesplit.datacut.sections.immunogenicity import read_immunogenicity
from casesplit.datacut.sections.interface import SECTION_TITLES, Section, SectionFiles
from casesplit.datacut.sections.reactions import read_reactions
from casesplit.plan.data_keys import as_plan_key
from casesplit.plan.endpoint import Endpoint
from casesplit.plan.plan import Plan
from casesplit.plan.scenario import DAYS_A_MONTH
from casesplit.plan.sections import SupportingAnalysis

_READERS: dict[str, Callable[[SectionFiles], Section]] = {
    "reactions": read_reactions,
    "immunogenicity": read_immunogenicity,
}


@dataclass(frozen=True, eq=False)
class Derived:
    """One endpoint at the cut.

    Attributes:
        everyone: Its analysis among all who were randomised while the plan had its arm open.
        cohort: The same with only the concurrent controls, where the data show that the arm was open for less long.
        supporting: Its supporting analyses, among the same participants, by their labels.
        people: Its `outcomes_by_person` with the arms pooled. Only the column `arm` depends on who is in which.
        vaccine: The codes of its vaccine arm in the data; `control` has those of its control.
    """

    endpoint: Endpoint
    everyone: AnalysedCohort
    cohort: AnalysedCohort
    supporting: Mapping[str, AnalysedCohort]
    people: pl.DataFrame
    vaccine: Sequence[str]
    control: Sequence[str]

    @property
    def compared(self) -> bool:
        """Whether both arms have person-time."""
        return bool(self.cohort.totals[1].all())

    def cases(self) -> pl.DataFrame:
        """The counted cases of its two arms: id, date and whether in the vaccine arm."""
        return outcomes.counted_cases(self.cohort.follow_up)


@dataclass(frozen=True, eq=False)
class Derivation:
    """A trial's data at one cut.

    Attributes:
        participants: A row for each person randomised by the cut, as `participants.at_cut` gives them.
        sections: The files of each section that the plan has, such as [safety], by its name.
        pairs: The arms that are compared.
        notes: What was assumed in reading the files. They do not depend on the arms.
        columns_read: The heading behind each fact of the list and of each section.
    """

    plan: Plan
    cut: datetime.date | None
    participants: pl.DataFrame
    endpoints: Mapping[str, Derived]
    sections: Mapping[str, Section]
    pairs: Sequence[Pair]
    notes: Sequence[str]
    columns_read: Mapping[str, str]

    @property
    def people(self) -> pl.DataFrame:
        """The participants without their ids and arms."""
        return self.participants.drop(participants.UNBLINDING, strict=False)

    def pooled(self, name: str) -> pl.DataFrame:
        """An endpoint's outcomes, in rows that go with `people`."""
        return self._pooled[name]

    @cached_property
    def _pooled(self) -> dict[str, pl.DataFrame]:
        return {name: outcomes.lined_up(each.people, self.participants["id"]) for name, each in self.endpoints.items()}

    def median_follow_up(self, name: str) -> float:
        """In months, from the dose that an endpoint counts from to the cut, or to when each person was last seen."""
        dosed = self.pooled(name).with_columns(left=self.participants["left"]).filter(pl.col("dose") <= self.cut)
        end = pl.min_horizontal("left", "last_seen", pl.lit(self.cut))
        days = dosed.select((end - pl.col("dose")).dt.total_days().clip(0).median()).item()
        return float(days or 0) / DAYS_A_MONTH

    @cached_property
    def arms(self) -> Arms:
        comparisons = {
            name: Comparison(derived.vaccine, derived.control, derived.cohort, derived.supporting)
            for name, derived in self.endpoints.items()
        }
        labels = arms.arm_labels(self.plan, self.participants["arm"].unique().sort().to_list(), self.pairs)
        return Arms(self.participants, labels, self.pairs, comparisons, self.plan.report, self.columns_read)


def derive(plan: Plan, inputs: Inputs, cut: datetime.date | None, *, rehearsal: bool) -> Derivation:
    """Read the files, list the participants, and set up each analysis. A `rehearsal` reads no arm, and draws them."""
    if not plan.endpoints and not any(plan.arms):
        if plan.section("surveillance") and not any(map(plan.section, ("data", "safety", *_READERS))):
            remedy = "give it to safety surveillance, with the table of weeks"
            raise InputError("the plan is for surveillance, and has no trial's data to cut", remedy, "plan")
        raise InputError("data.vaccine is missing", "give the vaccine arm's code under [data]", "data.vaccine")
    participants.require_blind_counts(plan)
    for endpoint in plan.endpoints.values():
        with _about(plan, endpoint):
            _require_runnable(endpoint, cut, blind=rehearsal)
    # The ADSL of [safety] adds to the list of participants, and the other sections select from it.
    safety = read_safety(SectionFiles("safety", plan, inputs, cut, rehearsal)) if plan.section("safety") else None
    tables = _subject_tables(plan, inputs, safety, blind=rehearsal)
    reader = _CohortReader(plan, inputs, cut, tables, blind=rehearsal)
    cohorts = {}
    for name, endpoint in plan.endpoints.items():
        with _about(plan, endpoint):
            cohorts[name] = reader.read(endpoint, endpoint.settings)

    primary = next(iter(cohorts.values()), None)
    primary_columns = primary.columns() if primary else {}
    id_heading = primary_columns.get("id") if primary else plan.data.id or plan.data.columns.get("id")
    with worded_by(as_plan_key):
        described = [table.read(id_heading) for table in tables if table.headings or not primary]
    if safety:
        described.append(safety.subjects())
    recorded = [outcomes.outcomes_by_person(outcomes.pooled(cohort.follow_up)) for cohort in cohorts.values()]
    # Ids that match none of the endpoints' are written another way, and would count everyone twice.
    known = recorded or described[:1]
    described = [facts for facts in described if any(facts["id"].is_in(rows["id"].implode()).any() for rows in known)]
    participants.require_named_columns(plan, tables, described)
    everyone = participants.list_participants(described, recorded, blind=rehearsal)
    if rehearsal:
        drawn = arms.drawn_at_random(plan, everyone["randomised"], _clusters(primary, everyone))
        everyone = everyone.with_columns(arm=drawn, received=drawn)
    # An ADTTE has its own end of follow-up, so that any which the plan names is a further one.
    ends = {*codes(plan.data.end), *codes(primary_columns.get("ADT"))}
    listed = participants.at_cut(everyone, cut, censored=len(ends) > 1)
    if not (listed["randomised"].count() if primary else listed.height):
        raise InputError(f"nobody had been randomised by the cut, {cut}", "give a later one", "cut")

    sections: dict[str, Section] = {"safety": safety.with_deaths_of(listed)} if safety else {}
    for name, read in _READERS.items():
        if plan.section(name):
            sections[name] = read(SectionFiles(name, plan, inputs, cut, rehearsal, everyone))

    endpoints = {}
    for (name, endpoint), people in zip(plan.endpoints.items(), recorded, strict=True):
        with _about(plan, endpoint):
            endpoints[name] = _derived(reader, endpoint, cohorts[name], people, everyone, listed)
    pairs = [Pair(each.vaccine, each.control, each.cohort.follow_up.dosed) for each in endpoints.values()]
    pairs = pairs or arms.pairs_without_efficacy(plan, everyone, cut)
    notes = _notes(plan, tables, safety, listed)
    if primary and id_heading is None:
        notes.insert(0, "The table has no column of ids, so changes between cuts are traced by row number.")
    derivation = Derivation(plan, cut, listed, endpoints, sections, pairs, notes, _columns_read(tables, sections))
    for section in sections.values():
        section.require_arms(derivation.arms)
    return derivation


def _clusters(cohort: AnalysedCohort | None, everyone: pl.DataFrame) -> pl.Series | None:
    """Each participant's cluster, in a trial that randomises them."""
    if cohort is None or (clusters := cohort.follow_up.records.cluster) is None:
        return None
    rows = outcomes.people_of(cohort.follow_up).with_columns(cluster=clusters).unique("id", keep="first")
    return participants.rows_for(everyone["id"], rows)["cluster"]


@contextmanager
def _about(plan: Plan, endpoint: Endpoint) -> Iterator[None]:
    """Word a refusal by the plan's keys, and name its endpoint where there are several."""
    try:
        with worded_by(as_plan_key):
            yield
    except InputError as error:
        raise error.within(f"endpoint {quoted(endpoint.name)}") if len(plan.endpoints) > 1 else error from None


def _require_runnable(endpoint: Endpoint, cut: datetime.date | None, *, blind: bool) -> None:
    data, plan = endpoint.data, endpoint.plan
    if cut is None and data.get("ongoing"):
        raise InputError("ongoing follow-up runs to the data cut", f"give {option('cut', 'DATE')}", "cut")
    if "table" not in data:
        raise InputError("data.table is missing", "give the file of participants under [data]", "data.table")
    if "vaccine" not in data and not blind:
        raise InputError("data.vaccine is missing", "give the vaccine arm's code under [data]", "data.vaccine")
    if plan.analysis_at is not None and plan.start_date is None:
        remedy = "give the first day of enrolment, so that the cut of the last analysis can be known"
        raise InputError("the plan has analysis_at, and no start_date", remedy, "start_date")
    needs_other_cases = (plan.harm and plan.harm.watches == "other") or (plan.conditions and plan.conditions.harm_cases)
    if needs_other_cases and not endpoint.keys.harm_cases:
        remedy = "make those cases an endpoint, and give its name as this one's harm_cases"
        raise InputError("the plan does not say which other cases are watched for harm", remedy, "harm_cases")


def _subject_tables(plan: Plan, inputs: Inputs, safety: SafetyData | None, *, blind: bool) -> list[SubjectTable]:
    """The files that describe the participants, in the order in which they are believed."""
    settings = [endpoint.settings for endpoint in plan.endpoints.values()] or [plan.data]
    if not (plan.data.table or plan.data.adsl):
        raise InputError("data.adsl is missing", "give the file of participants under [data]", "data.adsl")
    adsls = {data.adsl: inputs.beside(data.adsl, data.reading()) for data in settings if data.adsl}
    sources = {data.table: inputs.source(data.table, data.reading()) for data in reversed(settings) if data.table}
    with worded_by(as_plan_key):
        tables = [participants.subject_table(plan, source, with_arms=not blind) for source in adsls.values()]
        # An endpoint's own table gives its arms through the cohort, which has checked them.
        known = [column for table in tables for column in table.headings] + (["arm"] if plan.endpoints else [])
        for name in dict.fromkeys(data.table for data in settings if data.table and data.table not in adsls):
            tables.append(participants.subject_table(plan, sources[name], with_arms=not blind, known=known))
        if safety and safety.adsl not in adsls and safety.adsl not in sources:
            tables.append(participants.subject_table(plan, safety.tables.subjects.source, with_arms=not blind))
    return tables


@dataclass(frozen=True)
class _CohortReader:
    """Reads the records of one analysis, with every arm in them. If `blind`, it reads no column of arms."""

    plan: Plan
    inputs: Inputs
    cut: datetime.date | None
    tables: Sequence[SubjectTable]
    blind: bool

    def read(self, endpoint: Endpoint, data: DataSettings) -> AnalysedCohort:
        ignore = [*codes(data.ignore), *self._declared_elsewhere(data)]
        if self.blind:
            # The blinded team's table may lack the column of arms that the plan names.
            columns = dict(data.columns)
            ignore += filter(None, (data.arm, data.vaccinated, columns.pop("arm", None)))
            data = replace(data, arm=None, columns=columns, vaccinated=None, unblinded=None)
        data = replace(data, ignore=ignore)
        # Where the list dates people some other way, those with no date of this dose have simply not had it.
        counted_from = spelling(data.dose or "dose_date")
        undosed = any(spelling(heading) != counted_from for heading in self._dates_of_entry())
        table = SharedTable(self.inputs.source(str(data.table), data.reading()), blind=self.blind, undosed=undosed)
        adsl = self.inputs.beside(data.adsl, data.reading()) if data.adsl else None
        cohort = build_cohort(table, adsl, data, Selection(cut=self.cut), plan=endpoint.plan)
        if heading := cohort.columns().get("frequency"):
            problem = f"by {quoted(heading)}, each row stands for several people, and a data cut lists each participant"
            raise InputError(
                problem, f"give each their own row or, if it is no count, {option('ignore', heading)}", "data.weight"
            )
        return cohort

    def _dates_of_entry(self) -> list[str]:
        """The headings of the dates of randomisation and of the doses."""
        return [
            heading
            for table in self.tables
            for column, heading in table.headings.items()
            if column in ("randomised", "first_dose") or column.startswith(participants.DOSE)
        ]

    def _declared_elsewhere(self, data: DataSettings) -> list[str]:
        """The columns with a role in the list or in another analysis, so that this one asks nothing of them."""
        declared = [*self._dates_of_entry(), *COLUMN_ROLES["onset"].synonyms]
        for column, (heading, _) in participants.named_columns(self.plan).items():
            if not participants.is_date(column):
                declared.append(heading)
        for endpoint in self.plan.endpoints.values():
            for keys in (endpoint.data, *(analysis.data for analysis in endpoint.keys.analyses)):
                declared += [heading for key in ("dose", "onset", "end") for heading in codes(keys.get(key))]
        in_use = {spelling(text) for value in (*vars(data).values(), *data.columns.values()) for text in codes(value)}
        found_by_heading = [role for key, role in COLUMN_ROLES.items() if not getattr(data, key)]
        found_by_heading += [role for role in TIMED_FIELDS if role.kind == "date"]  # an ADTTE's STARTDT and ADT
        return sorted(
            heading
            for heading in set(declared)
            if spelling(heading) not in in_use and not any(candidates(role, [heading]) for role in found_by_heading)
        )


def _derived(
    reader: _CohortReader,
    endpoint: Endpoint,
    cohort: AnalysedCohort,
    people: pl.DataFrame,
    everyone: pl.DataFrame,
    listed: pl.DataFrame,
) -> Derived:
    """`everyone` was randomised at any time, and those `listed` by the cut. `people` has the cohort's outcomes."""
    plan, window = reader.plan, arms.planned_arm(reader.plan, endpoint).window
    cohort, vaccine, control = _selected(reader, endpoint, cohort, everyone)
    if len(plan.arms) > 1 or not everyone["arm"].is_in([*vaccine, *control, participants.NO_ARM]).all():
        concurrent = arms.concurrent_window(listed, vaccine, control, window)
    else:
        concurrent = window
        # Over the whole table, so that the count does not turn on who was randomised by the cut.
        whole = replace(cohort.follow_up, cut=None)
        if not reader.blind and all(whole.sizes):
            try:
                planned.require_same_ratio(endpoint.plan, whole)
            except InputError as error:  # which gives each arm's size, and the blinded team may read this
                problem = f"the plan's ratio is {endpoint.plan.ratio:.4g}, and the arms' sizes are far from that"
                raise InputError(problem, error.remedy, error.field) from None

    supporting = {}
    for analysis in endpoint.keys.analyses:
        try:
            data = _supporting_settings(endpoint, analysis, cohort)
            other, _, _ = _selected(reader, replace(endpoint, data=vars(data)), reader.read(endpoint, data), everyone)
        except InputError as error:
            raise error.within(f"the analysis {quoted(analysis.label)}") from None
        supporting[analysis.label] = _between(other, concurrent)
    as_planned = _between(cohort, window)
    if any(window):
        people = outcomes.outcomes_by_person(outcomes.pooled(as_planned.follow_up))
    return Derived(endpoint, as_planned, _between(cohort, concurrent), supporting, people, vaccine, control)


def _selected(
    reader: _CohortReader, endpoint: Endpoint, cohort: AnalysedCohort, everyone: pl.DataFrame
) -> tuple[AnalysedCohort, list[str], list[str]]:
    """The cohort with each row's date of randomisation and its two arms marked, and the codes of those arms."""
    follow_up, rows = cohort.follow_up, outcomes.people_of(cohort.follow_up)
    listed = participants.rows_for(rows["id"], everyone.select("id", "arm", "randomised"))
    arm = listed["arm"] if reader.blind else rows["arm"]
    # An arm may have been randomised before any of it has a record of the endpoint.
    named = [*endpoint.arm, *codes(endpoint.data.get("control"))]
    labels = arm.filter(listed["arm"].is_not_null()).drop_nulls().unique().sort().to_list()
    labels += [
        code
        for code in arms.spelled(everyone["arm"].unique().sort().to_list(), named)
        if not arms.spelled(labels, [code])
    ]
    vaccine = arms.spelled(labels, endpoint.arm)
    control = arms.control_of(reader.plan, arms.planned_arm(reader.plan, endpoint), labels, reader.cut)

    in_vaccine, in_control = (arm.is_in(chosen).fill_null(False).to_numpy() for chosen in (vaccine, control))
    other_arm = ~(in_vaccine | in_control) & (reader.blind | arm.is_not_null().to_numpy())
    records = replace(follow_up.records, vaccine=in_vaccine, control=in_control, other_arm=other_arm)
    randomised = listed["randomised"].cast(pl.Int32).cast(pl.Float64).fill_null(np.nan).to_numpy()
    cohort = replace(cohort, follow_up=replace(follow_up, records=records, randomised=randomised))
    if not reader.blind:
        further_analyses.require_shape_fits_arms(cohort)
    elif endpoint.data.get("vaccinated"):
        cohort = further_analyses.with_crossover_drawn(cohort)
    return cohort, vaccine, control


def _between(cohort: AnalysedCohort, window: arms.Window) -> AnalysedCohort:
    """Only those who were randomised within the window."""
    return further_analyses.with_windows_reached(replace(cohort, follow_up=replace(cohort.follow_up, dosed=window)))


def _supporting_settings(endpoint: Endpoint, analysis: SupportingAnalysis, primary: AnalysedCohort) -> DataSettings:
    """The endpoint's own settings, with what the supporting analysis changes."""
    data, columns = DataSettings(**{**endpoint.data, **analysis.data}), primary.columns()
    if data.dose and not data.end and "table" not in analysis.data and "ADT" in columns:
        data = replace(data, end=columns["ADT"])  # an ADTTE, counted from another date than its STARTDT
    months = endpoint.plan.follow_up_months
    if data.follow_up_limit is None and months is not None:
        # The plan's follow-up runs from enrolment, and the primary analysis has already put it in days from its dose.
        same_origin = not {"dose", "param", "table"} & set(analysis.data)
        data = replace(data, follow_up_limit=primary.follow_up.limit if same_origin else months * DAYS_A_MONTH)
    return data


def _columns_read(tables: Sequence[SubjectTable], sections: Mapping[str, Section]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for table in tables:
        for column, heading in table.headings.items():
            if column != "start" and not column.startswith(participants.BASELINE):
                columns.setdefault(f"participants: {column.replace(':', '')}", heading)
    for name, section in sections.items():
        title = SECTION_TITLES[name].lower()
        columns |= {f"{title}: {role}": heading for role, heading in section.columns().items()}
    return columns


def _notes(plan: Plan, tables: Sequence[SubjectTable], safety: SafetyData | None, listed: pl.DataFrame) -> list[str]:
    notes = []
    if undated := listed["randomised"].null_count():
        notes.append(f"Participants with no date of randomisation are counted as randomised by the cut: {undated:,}.")
    says_who_left = any(column in table.headings for table in tables for column in ("status", "reason", "left"))
    if not says_who_left and participants.disposition(listed)["discontinued"]:
        notes.append(
            "The data give no end-of-study status, so participants whose follow-up ends early count as discontinued."
        )
    has_windows = len(plan.arms) > 1 or any(arm.opens or arm.closes for arm in plan.arms.values())
    if has_windows and not any("randomised" in table.headings for table in tables):
        notes.append(
            "The data give no date of randomisation, so concurrent controls are chosen by the earliest date of a "
            "dose. To name the column, give data.randomised."
        )
    if safety and not safety.subjects()["id"].is_in(listed["id"].implode()).any():
        notes.append("The ids of [safety] match none of those of [data], so the safety set is counted separately.")
    return notes

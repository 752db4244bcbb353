"""The adverse events of a data cut: pooled, for each comparison of arms, and all that no comparison covers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from casesplit.core.errors import worded_by
from casesplit.core.options import codes
from casesplit.core.prose import joined
from casesplit.data.columns import candidates, named
from casesplit.data.roles import CROSSOVER_DATE_FIELD
from casesplit.data.settings import SafetySettings
from casesplit.data.sheet import read_headings
from casesplit.data.source import Source
from casesplit.datacut.arms import Arms, drawn_at_random, spelled, window_in_words
from casesplit.datacut.listings import event_listings
from casesplit.datacut.outcomes import as_dates
from casesplit.datacut.participants import NO_ARM, gives_arm, rows_for, set_labels
from casesplit.datacut.sections.interface import ByArm, SectionFiles, require_codes
from casesplit.plan.data_keys import as_plan_key
from casesplit.plan.plan import Plan
from casesplit.safety.adverse_events.account import Account
from casesplit.safety.adverse_events.adam import read_adam
from casesplit.safety.adverse_events.comparison import ADAM_METHOD, comparison_options, cut_off
from casesplit.safety.adverse_events.records import AdamTables
from casesplit.safety.adverse_events.tables import EventsByArm, EventsByGroup, PooledEvents

_IN_THE_PLAN = partial(as_plan_key, section="safety")
_SOME_UNCOMPARED = "Some participants in the safety analysis set are in no comparison, and are tabulated separately."
_OTHERS = "These participants received another treatment, or had no concurrently randomised comparator."


@dataclass(frozen=True, eq=False)
class SafetyData:
    """The files of a plan's [safety] section, at one cut. `adsl` is that file's name in the plan."""

    plan: Plan
    settings: SafetySettings
    tables: AdamTables
    min_risk: float
    options: tuple[float, float, str]
    blind: bool

    @property
    def adsl(self) -> str | None:
        return self.plan.section("safety").get("adsl")

    def subjects(self) -> pl.DataFrame:
        """What its files add to the list of participants: each `id`, first dose, death, and the arm `received`."""
        death_day = self.tables.death_day
        people = pl.DataFrame({"id": self.tables.subjects.text("id"), "fatal": ~np.isnan(death_day)})
        people = people.with_columns(fatal_on=as_dates(np.where(np.isfinite(death_day), death_day, np.nan)))
        if (first_dose := as_dates(self.tables.doses[0].day)).count():
            people = people.with_columns(first_dose=first_dose)
        if self.blind:
            return people
        with worded_by(_IN_THE_PLAN):
            received = self.tables.received
        return people.with_columns(received=received.by_row().set(pl.Series(received.not_given), None))

    def with_deaths_of(self, listed: pl.DataFrame) -> "SafetyData":
        """The list of participants, which draws on all the plan's files, settles who had died by the cut."""
        if "died" not in listed.columns:
            return self
        known = np.zeros_like(self.tables.in_set) if self.tables.died is None else self.tables.died
        died = rows_for(self.tables.subjects.text("id"), listed)["died"].fill_null(pl.Series(known))
        return replace(self, tables=replace(self.tables, died=died.to_numpy()))

    @cached_property
    def pooled(self) -> PooledEvents:
        return PooledEvents.of(self.tables, self.min_risk)

    @property
    def _wording(self) -> Mapping[str, Any]:
        """[safety] may have its own words for the arms. A rehearsal's arms are drawn in the words of [data]."""
        return {} if self.blind else self.plan.sections.safety

    def columns(self) -> Mapping[str, str]:
        return self.tables.headings

    def require_arms(self, arms: Arms) -> None:
        if not self.blind:
            received, heading = self.tables.received, self.tables.subjects.headings["actual_arm"]
            require_codes("safety", arms, self._wording, received, self.tables.in_set, heading)

    def by_arm(self, arms: Arms, *, final: bool) -> ByArm:
        """Every event that began by the cut is in one comparison, by the treatment received, or in a further table."""
        subjects = self.subjects()
        listed = rows_for(subjects["id"], arms.participants)
        randomised = listed["randomised"]
        if "first_dose" in subjects.columns:
            randomised = randomised.fill_null(subjects["first_dose"])
        received = (
            listed["arm"].fill_null(drawn_at_random(self.plan, randomised)) if self.blind else subjects["received"]
        )
        arm = received.fill_null(listed["arm"]).fill_null(NO_ARM)
        received = received.fill_null(NO_ARM)

        pairs = arms.rows_of_pairs(received.set(pl.Series(~self.tables.in_set), None), randomised, self._wording)
        compared = np.zeros_like(self.tables.in_set)
        for pair in pairs:
            compared |= pair.vaccine | pair.control

        controls = {code for pair in arms.pairs for code in arms.codes_of(pair, self._wording)[1]}
        in_control = received.is_in(spelled(received.unique().to_list(), sorted(controls))).to_numpy()
        tables = self.tables if self.blind else self.tables.with_crossover(in_control)

        comparisons = {}
        for names, vaccine, control, window in pairs:
            records = tables.records([vaccine, control])
            if any(window):
                records = replace(records, population=f"{records.population}, randomised {window_in_words(window)}")
            label = names[0] if names[0] not in comparisons else " v ".join(names)
            comparisons[label] = EventsByArm(records, names, self.min_risk, *self.options)
        treatment = arm.replace({code: arms.treatment_as_worded(code, self._wording) for code in arm.unique()})
        given = treatment.set(received == NO_ARM, NO_ARM)
        present = given.filter(tables.in_set).unique().sort().to_list()
        in_order = dict.fromkeys([*(pair.names[side] for side in (0, 1) for pair in pairs), *present])
        groups = {name: (given == name).to_numpy() & tables.in_set for name in in_order if name in present}

        account, others = Account.of(tables, tables.in_set, treatment, list(groups)), None
        if rest := {name: groups[name] & ~compared for name in present if (groups[name] & ~compared).any()}:
            others = EventsByGroup(tables.records(list(rest.values())), list(rest), 0, "In no comparison", _OTHERS)
        crossed = EventsByGroup.after_crossover(tables, groups)
        lead = joined(account.summary(), f"{_SOME_UNCOMPARED} {others.summary()}" if others else "")
        return ByArm(
            comparisons,
            [*account.tables(), *(table for part in (crossed, others) if part for table in part.tables())],
            lead,
            charts=["risk_difference"],
            listings=event_listings(tables, account, arms),
            fields={
                "safety_account": {
                    **account.fields(),
                    "after_crossover": crossed and crossed.to_dict(),
                    "in_no_comparison": others and others.to_dict(),
                }
            },
        )


def _with_plans_columns(plan: Plan, adsl: Source, settings: SafetySettings) -> tuple[Source, Sequence[str]]:
    """ADSL with the roles that the plan's other sections give its columns, and the headings of the doses."""
    data, report = plan.sections.data, plan.report
    headings = [heading for heading in read_headings(adsl) if not gives_arm(plan, heading)]
    elsewhere = [("death_date", report.death), ("exit_date", report.left), ("status", report.reason)]
    if not candidates(CROSSOVER_DATE_FIELD, headings):
        of_analyses = [data, *(endpoint.data for endpoint in plan.endpoints.values())]
        elsewhere += [("crossover_date", keys.get(key)) for key in ("vaccinated", "unblinded") for keys in of_analyses]
    columns = {role: text for role, text in elsewhere if text and named(text, headings)}
    doses = codes(settings.doses)
    if not doses and all(named(heading, headings) for heading in codes(data.get("doses"))):
        doses = codes(data.get("doses"))
    return replace(adsl, columns={role: text for role, text in columns.items() if role not in settings.columns}), doses


def read_safety(files: SectionFiles) -> SafetyData:
    """Read and check the files of [safety]."""
    plan, blind = files.plan, files.blind
    settings = SafetySettings(**plan.sections.safety)
    with worded_by(_IN_THE_PLAN):
        adsl, doses = _with_plans_columns(plan, files.adsl(), settings)
        tables = read_adam(
            files.table("adae"),
            adsl,
            by_arm=not blind,
            arm=settings.arm,
            population=settings.population,
            emergent=settings.emergent,
            cut=files.cut,
            doses=doses,
            window=settings.window,
        )
        if not blind:
            tables.with_crossover(tables.in_set)  # for its refusals, which do not depend on who the controls are
        flag = tables.subjects.headings.get("population", "")
        labels = {heading.casefold(): label for heading, label in set_labels(plan).items()}
        tables = replace(tables, population=labels.get(flag.casefold(), tables.population))
        options = comparison_options(settings.level, settings.fdr, settings.method or ADAM_METHOD)
        return SafetyData(plan, settings, tables, cut_off(settings.min_risk), options, blind)

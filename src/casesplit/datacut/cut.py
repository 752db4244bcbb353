"""What one data cut holds: an open part, in which nothing depends on who is in which arm, and a closed part."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from casesplit.calendar.forecast.forecast import Forecast
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.table import Table
from casesplit.datacut.arms import Arms
from casesplit.datacut.sections.interface import ByArm, Section
from casesplit.designs.trial_design import TrialDesign
from casesplit.monitoring.trial_monitoring import TrialMonitoring
from casesplit.plan.sections import ReportKeys, Study


class Amendment(NamedTuple):
    """`cut` is the first that the amended plan applied to, and `changes` lists the keys that changed."""

    cut: datetime.date
    reason: str
    changes: Sequence[str]


@dataclass(frozen=True, eq=False)
class OpenCut:
    """Built from data with no arm, and from no decision.

    Attributes:
        number: Which cut of the trial this is, from 1.
        kind: look, safety, final where the user said that the trial ends here, or follow-up after its end.
        tested: The endpoints that were due or named; None if which were due depends on the arms.
        ended: Whether the blinded team knows that the trial has ended, here or before.
        tests_sections: Whether this is the planned final analysis, at which a section tests its hypotheses.
        stopped_on: The cut at which the sponsor or the DSMB stopped the trial.
        people: The list of everyone randomised by the cut, without ids and arms.
        endpoints: For each endpoint, its outcomes with the arms pooled, in rows that go with `people`.
        origins: For each endpoint, what its time runs from, such as "dose 2".
        forecasts: For each endpoint that has analyses of its own to come: its forecast, or why there is none.
        sections: The files of each section that the plan has, such as [safety], by its name.
    """

    design: TrialDesign
    date: datetime.date
    number: int
    kind: str
    tested: Sequence[str] | None
    ended: bool
    tests_sections: bool
    stopped_on: datetime.date | None
    rehearsal: bool
    version: str
    people: pl.DataFrame
    endpoints: Mapping[str, pl.DataFrame]
    origins: Mapping[str, str]
    forecasts: Mapping[str, Forecast | str]
    sections: Mapping[str, Section]
    amendments: Sequence[Amendment]
    notes: Sequence[str]

    @property
    def study(self) -> Study:
        return self.design.plan.study

    @property
    def report(self) -> ReportKeys:
        return self.design.plan.report

    def sections_by_arm(self, arms: Arms) -> dict[str, ByArm]:
        """Each section's results by arm. They are closed."""
        return {name: section.by_arm(arms, final=self.tests_sections) for name, section in self.sections.items()}


@dataclass(frozen=True, eq=False)
class ClosedCut:
    """All that is by arm.

    Attributes:
        arms: Who is in which arm, what reports call it, and which arms each endpoint compares.
        monitoring: The efficacy endpoints' decisions; None if the plan has no such endpoint.
        sections: The results of each other section, by its name.
        cohorts: The analysis of each endpoint whose two arms both have person-time, under its plan.
        changes: Cases that were added or withdrawn since the cut before, on days that it covered.
        inputs: The SHA-256 of each file that was read.
        ended: Whether the trial is known to have ended, or no endpoint is left to decide.
    """

    open: OpenCut
    arms: Arms
    monitoring: TrialMonitoring | None
    sections: Mapping[str, ByArm]
    cohorts: Mapping[str, AnalysedCohort]
    changes: Table
    inputs: Mapping[str, str]
    ended: bool
    notes: Sequence[str]

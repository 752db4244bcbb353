"""Reports shaped for their readers: what goes with a result, under what title."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass

from casesplit.core.combined import Combined
from casesplit.core.percent import as_typed
from casesplit.core.result import Result
from casesplit.inference.prior_description import prior
from casesplit.monitoring.hierarchy import Hierarchy
from casesplit.monitoring.monitor import Monitoring
from casesplit.participants.results import Cohort
from casesplit.planning.design import Design
from casesplit.timeline.forecast import Forecast
from casesplit.timeline.sizing import calendar

UNBLINDED = "Unblinded. For the closed session of the monitoring committee only, until the trial is unblinded."
BLINDED = "Blinded. Built from pooled data with no arm, so it says nothing of how the cases split."


@dataclass(frozen=True, eq=False, repr=False)
class Bundle(Combined):
    """A result and what goes with it, under the report's own title."""

    name: str = ""
    study: str = ""
    protocol: str = ""
    cut: datetime.date | None = None

    @property
    def title(self) -> str:
        return self.name or self.main.title

    @property
    def notice(self) -> str:
        """Who may see it."""
        return UNBLINDED if self.unblinded else BLINDED if self.cut else ""

    def conclusions(self) -> list[str]:
        return [part.summary() for part in self.parts]


def _design_report(design: Design, attached: Mapping[str, Result]) -> Bundle:
    """For the protocol and the regulator: the design, its calendar, and the prior if a rule rests on one."""
    plan = design.plan
    extras: dict[str, Result] = {}
    if dates := attached.get("calendar") or calendar(design):
        extras["calendar"] = dates
    if design.thresholds or (plan.futility and plan.futility.rule == "predictive"):
        deciding = plan.prior if design.thresholds else plan.predictive_prior
        extras["prior_description"] = prior(deciding, ratio=plan.ratio, null=as_typed(plan.null_ve), cases=design.total)
    return Bundle(design, extras, "Design report")


def final_report(run: Monitoring, cohort: Cohort) -> Bundle:
    """The participants' tables with the adjusted inference. While the trial may go on, it is a closed report."""
    return _analysis_report(cohort, {"monitoring": run})


def _analysis_report(cohort: Cohort, extras: Mapping[str, Result]) -> Bundle:
    run = extras.get("monitoring")
    name = "Efficacy analysis report"
    if isinstance(run, Monitoring):
        name = "Final analysis report" if run.outlook is None else "Closed committee report"
    return Bundle(cohort, extras, name, cut=cohort.follow_up.cut)


def bundle(result: Result) -> Bundle:
    """The report that suits a result."""
    if isinstance(result, Bundle):
        return result
    main, extras = (result.main, result.extras) if isinstance(result, Combined) else (result, {})
    if isinstance(main, Design):
        return _design_report(main, extras)
    if isinstance(main, Monitoring | Hierarchy):
        return Bundle(main, extras, "Closed committee report")
    if isinstance(main, Forecast):
        return Bundle(main, extras, "Open committee report")
    if isinstance(main, Cohort):
        return _analysis_report(main, extras)
    return Bundle(main, extras)

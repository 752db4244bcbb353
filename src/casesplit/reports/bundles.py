"""Reports shaped for their readers: what goes with a result, under what title."""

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
    """`notice` tells the reader who may see it."""

    name: str = ""
    notice: str = ""

    @property
    def title(self) -> str:
        return self.name or self.main.title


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
    if isinstance(run, Monitoring) and run.outlook is not None:
        return Bundle(cohort, extras, "Closed committee report", UNBLINDED)
    return Bundle(cohort, extras, "Final analysis report")


def bundle(result: Result) -> Bundle:
    """The report that suits a result."""
    if isinstance(result, Bundle):
        return result
    main, extras = (result.main, result.extras) if isinstance(result, Combined) else (result, {})
    if isinstance(main, Design):
        return _design_report(main, extras)
    if isinstance(main, Monitoring | Hierarchy):
        return Bundle(main, extras, "Closed committee report", UNBLINDED)
    if isinstance(main, Forecast):
        return Bundle(main, extras, "Open committee report", BLINDED)
    if isinstance(main, Cohort):
        return _analysis_report(main, extras)
    return Bundle(main, extras)

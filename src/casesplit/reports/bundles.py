"""Reports shaped for their readers: what goes with a result, under what title."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass

from casesplit.core.combined import Combined
from casesplit.core.errors import InputError
from casesplit.core.options import public
from casesplit.core.percent import as_typed
from casesplit.core.result import Result
from casesplit.inference.prior_description import prior
from casesplit.monitoring.monitor import Monitoring
from casesplit.participants.planned import joined
from casesplit.participants.results import Cohort
from casesplit.planning.design import Design
from casesplit.timeline.forecast import Forecast
from casesplit.timeline.sizing import calendar
from casesplit.trial.hierarchy import Hierarchy

UNBLINDED = "Unblinded. For the closed session of the monitoring committee only, until the trial is unblinded."
BLINDED = "Blinded. Built from pooled data with no arm, so it says nothing of how the cases split."
_CLOSED = "Closed committee report"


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


@public()
def final_report(run: Monitoring, cohort: Cohort) -> Bundle:
    """Join the looks that were judged to the participants' analysis. While the trial may go on, it is a closed report.

    Args:
        run: What `monitor` gave.
        cohort: What `cohort` gave. It is analysed again under the plan's null, level and prior, and refused if it was
            given another null, or if its cases are not those of the looks.

    Returns:
        A result to pass to `report`.

    Examples:
        >>> import casesplit as cs
        >>> people = cs.cohort(cs.synthetic(6000), vaccine="Vaccine")
        >>> run = cs.monitor(cs.Plan(target_ve="60%", looks=[30]), people.looks("2031-01-01"))
        >>> cs.final_report(run, people).title
        'Final analysis report'
    """
    if not isinstance(run, Monitoring) or not isinstance(cohort, Cohort):
        raise InputError("give what monitor returned, and then what cohort returned")
    return bundle(joined(cohort, run))


def _last_look(*runs: Monitoring) -> datetime.date | None:
    dates = [run.looks.dates[-1].item() for run in runs if run.looks.dates is not None]
    return max(filter(None, dates), default=None)


def bundle(result: Result) -> Bundle:
    """The report that suits a result. Only a trial that is known to have ended has a final one."""
    if isinstance(result, Bundle):
        return result
    main, extras = (result.main, result.extras) if isinstance(result, Combined) else (result, {})
    if isinstance(main, Design):
        return _design_report(main, extras)
    if isinstance(main, Monitoring):
        return Bundle(main, extras, _CLOSED, cut=_last_look(main))
    if isinstance(main, Hierarchy):
        return Bundle(main, extras, _CLOSED)
    if isinstance(main, Forecast):
        return Bundle(main, extras, "Open committee report", cut=main.cut)
    if isinstance(main, Cohort):
        run = main.monitoring
        name = "Efficacy analysis report" if run is None else _CLOSED if run.outlook else "Final analysis report"
        return Bundle(main, extras, name, cut=main.follow_up.cut)
    return Bundle(main, extras)

"""A simulated trial of several endpoints: the power for each, the familywise error rate and the timeline."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from casesplit.accrual import wording
from casesplit.accrual.ranges import Range, analysis_name, around, dates_of
from casesplit.accrual.trial import TrialScenario
from casesplit.calendar.simulate.decisions import Ending
from casesplit.calendar.simulate.endpoint_simulation import (
    Simulated,
    month_columns,
    outcomes_table,
    rate_with_error,
    with_error,
)
from casesplit.calendar.simulate.tally import Timed, side_trials
from casesplit.core.arrays import floats
from casesplit.core.content import Detail
from casesplit.core.effect_scale import EffectScale
from casesplit.core.prose import joined
from casesplit.core.rounding import counted, decimal, listing, percent, rounded, stated, whole
from casesplit.core.table import Column, Table
from casesplit.designs.trial_design import TrialDesign
from casesplit.designs.trial_solved import SolvedTrial

ENDINGS = {
    Ending.SUCCESS: "Null rejected",
    Ending.FUTILITY: "Tested, not rejected",
    Ending.NOT_TESTED: "Never tested",
    Ending.HARM: "Stopped for harm",
    Ending.UNDECIDED: "Too few cases",
}
_MOST_ENDPOINTS_IN_WORDS = 6
_BEYOND_CHANCE = 3  # standard errors


@dataclass(frozen=True, eq=False, repr=False)
class TrialSimulation(Simulated):
    """The power for each endpoint, any and all, the familywise error rate and the dates, with Monte Carlo errors."""

    @property
    def design(self) -> TrialDesign:
        return self._runs.design

    @property
    def scenario(self) -> TrialScenario:
        """The assumptions about enrolment, incidence and protection."""
        return self._runs.scenario

    @property
    def stop_on(self) -> str | None:
        """The endpoint whose early stop ends the whole trial."""
        return self._runs.stop_on

    @property
    def claims(self) -> dict[str, float]:
        """The chance that each endpoint's null hypothesis is rejected."""
        return {name: endpoint.success for name, endpoint in self.tally.endpoints.items()}

    @property
    def any_claim(self) -> float:
        return self.tally.any_claim

    @property
    def all_claims(self) -> float:
        return self.tally.all_claims

    @property
    def familywise_error(self) -> float:
        """The chance of rejecting any true null hypothesis, with harm and non-binding futility ignored."""
        return self._runs.at_nulls().false_claim

    @property
    def end(self) -> Range[float]:
        """The month after which no analysis could reject a null hypothesis."""
        return Range(*self.tally.end.months.tolist())

    @property
    def title(self) -> str:
        return f"Simulated timeline for {counted(self.scenario.participants or 0, 'participant')}"

    def summary(self) -> str:
        nulls, tally = self._runs.at_nulls(), self.tally
        sentences = self.scenario.doubts
        sentences.append(f"The trial's last decision {around(self.end, self.scenario.start_date)}.")
        if 0.5 < tally.end.reached < 1:
            sentences.append(f"In {percent(1 - tally.end.reached)} of trials, an analysis never reaches its cases.")
        chances = [f"{percent(chance)} for {name}" for name, chance in self.claims.items() if not math.isnan(chance)]
        if 0 < len(chances) <= _MOST_ENDPOINTS_IN_WORDS:
            rate = "probability of rejecting the null hypothesis" if self.scenario.true_nulls else "power"
            sentences.append(f"The {rate} is {listing(chances)}.")
        if unknown := [name for name, chance in self.claims.items() if math.isnan(chance)]:
            lacking = listing(self.design.without_rate)
            sentences.append(
                f"No power is given for {listing(unknown)}: it needs an incidence.control_rate for {lacking}."
            )
        elif len(self.claims) > 1:
            sentences.append(
                f"At least one null hypothesis is rejected in {percent(self.any_claim)} of trials, and every one in "
                f"{percent(self.all_claims)}."
            )
        true_nulls = self._runs.nulls.true_nulls
        where = (
            "With every null hypothesis true"
            if len(true_nulls) == len(self.claims)
            else f"With the null hypothesis true for {listing(true_nulls)}"
        )
        worst = max(nulls.false_by_family.values())
        overall = rate_with_error(nulls.false_claim, float(nulls.error(nulls.false_claim)))
        if len(nulls.false_by_family) > 1:
            sentences.append(
                f"{where}, the familywise error rate is at most {decimal(worst, 4)} in each arm, against a one-sided "
                f"alpha of {self.design.plan.alpha:g}, and {overall} over all the arms."
            )
        else:
            sentences.append(
                f"{where}, the familywise error rate is {overall}, against a one-sided alpha of "
                f"{self.design.plan.alpha:g}."
            )
        if worst - _BEYOND_CHANCE * nulls.error(worst) > self.design.plan.alpha:
            sentences.append("Under these assumptions it is above the plan's alpha.")
        return " ".join(sentences)

    def rows(self) -> Table:
        tally = self.tally
        endings = floats([endpoint.endings for endpoint in tally.endpoints.values()]).T
        data: dict[str, Any] = {"endpoint": list(tally.endpoints), "ve": list(self.scenario.true_ves.values())}
        data |= {ending.name.lower(): endings[ending] for ending in Ending}
        data |= {f"mc_error_{ending.name.lower()}": tally.error(endings[ending]) for ending in Ending}
        months = floats([endpoint.settled.months for endpoint in tally.endpoints.values()])
        data |= Range(*months.T).columns("decision_month")
        endpoints = self.scenario.plan.endpoints
        columns = [
            Column("Endpoint", "endpoint"),
            Column(
                f"True {_noun(self.scenario)}",
                ("ve", "endpoint"),
                lambda ve, name: _true_ve(ve, endpoints[name].plan.effect),
            ),
        ]
        columns.append(Column(ENDINGS[Ending.SUCCESS], ("success", "mc_error_success"), with_error))
        columns += [
            Column(heading, ending.name.lower(), percent)
            for ending, heading in ENDINGS.items()
            if ending != Ending.SUCCESS and (endings[ending] > 0).any()
        ]
        return Table("Probability of each outcome, by endpoint", data, columns)

    def tables(self) -> Sequence[Table]:
        return [_calendar(self), self.rows(), _overall(self).as_detail()]

    def notes(self) -> Sequence[str]:
        return [
            *map(Detail, self.scenario.doubts),  # the summary opens with them
            *wording.assumptions(self.scenario),
            *filter(None, [_relations(self.scenario)]),
            *wording.chance_only(self.scenario.diseases[0].everyone),
            *omissions(self.design),
            _conduct(self) if self.stop_on else Detail(_conduct(self)),
            Detail(_nulls(self)),
            f"{counted(self.trials, 'simulated trial')}, and {_at_nulls(self)} for the familywise error rate, seed "
            f"{self.seed}; ± is the Monte Carlo standard error.",
            Detail(
                "An endpoint is decided when its null hypothesis is rejected or it has no analysis left. The time of "
                f"each analysis assumes that its endpoint has not stopped earlier. {wording.MONTHS_NOTE}"
            ),
        ]

    def methods(self) -> Sequence[str]:
        return [
            joined(wording.MODEL, *wording.assumptions(self.scenario), _relations(self.scenario)),
            f"We simulated {counted(self.trials, 'trial')} (seed {self.seed}) of "
            f"{whole(self.scenario.participants)} participants, with a true {_noun(self.scenario)} of "
            f"{_ves(self.scenario)}. Case times were drawn as order statistics for each arm and period of enrolment, "
            "and a narrower endpoint's were picked at random from the wider one's. Each arm was compared with its "
            "concurrent controls "
            f"{'by their expected person-time' if self._runs.person_time else 'at the planned allocation ratio'}, "
            f"and each trial was decided by the plan's graphical procedure. {_conduct(self)} {_nulls(self)}",
        ]

    def recipe(self) -> Mapping[str, str]:
        return {**self.design.recipe(), "Seed": str(self.seed)}

    def charts(self) -> Sequence[str]:
        return ["claims", "trial_calendar"]

    def _when(self, event: Timed) -> dict[str, Any]:
        """An event's months, dates and chance of being reached, with their Monte Carlo errors, for JSON."""
        month = Range(*event.months.tolist())
        errors = {"month": Range(*event.errors.tolist()), "reached": self.tally.error(event.reached)}
        date = dates_of(month, self.scenario.start_date)
        return {"month": month, "date": date, "reached": event.reached, "mc_error": errors}

    def _with_errors(self, chances: Mapping[str, float]) -> dict[str, Any]:
        errors = {
            key: (self._runs.at_nulls() if key == "familywise_error" else self.tally).error(chance)
            for key, chance in chances.items()
        }
        return {**chances, "mc_error": errors}

    def fields(self) -> Mapping[str, Any]:
        tally, nulls = self.tally, self._runs.at_nulls()
        endpoints = [
            {
                "name": name,
                "ve": self.scenario.true_ves[name],
                **self._with_errors({ending.name.lower(): endpoint.endings[ending] for ending in Ending}),
                "decision": self._when(endpoint.settled),
                "looks": [
                    {"look": n + 1, "cases": endpoint.cases[n], **self._when(look)}
                    for n, look in endpoint.looks.items()
                ],
            }
            for name, endpoint in tally.endpoints.items()
        ]
        chances = {"any": tally.any_claim, "all": tally.all_claims, "familywise_error": nulls.false_claim}
        chances |= {"false_claim": tally.false_claim, "harm": tally.harm, "undecided": tally.undecided}
        arms = [
            {"arm": " + ".join(arm), **self._with_errors({"familywise_error": chance})}
            for arm, chance in nulls.false_by_family.items()
            if arm
        ]
        return {
            "endpoints": endpoints,
            **self._with_errors(chances),
            "claims": tally.claims,
            "at_nulls": {
                "true_nulls": self._runs.nulls.true_nulls,
                "ve": self._runs.nulls.true_ves,
                "success": {name: endpoint.success for name, endpoint in nulls.endpoints.items()},
                "arms": arms,
            },
            "alpha": self.design.alpha,
            "decision": self._when(tally.end),
            "participants": self.scenario.participants,
            "stop_on": self.stop_on,
            "drift": self.scenario.diseases[0].everyone.drift,
            "trials": self.trials,
            "seed": self.seed,
        }


def _true_ve(ve: float | None, effect: EffectScale) -> str:
    if ve is None:
        return "the prior's"
    return f"{effect.symbol} {effect.stated(rounded(ve, 4))}" if effect.reversed else stated(rounded(ve, 4))


def _ves(scenario: TrialScenario) -> str:
    effects = {name: endpoint.plan.effect for name, endpoint in scenario.plan.endpoints.items()}
    return listing([f"{_true_ve(ve, effects[name])} for {name}" for name, ve in scenario.true_ves.items()])


def _noun(scenario: TrialScenario) -> str:
    """What to call the endpoints' effects together."""
    return "effect" if any(endpoint.plan.effect.reversed for endpoint in scenario.plan.endpoints.values()) else "VE"


def _overall(run: TrialSimulation) -> Table:
    """The chances for the trial as a whole: of any and every rejection, of harm, and of a false rejection."""
    tally, nulls = run.tally, run._runs.at_nulls()
    chances = {"At least one null rejected": tally.any_claim, "Every null rejected": tally.all_claims}
    if tally.harm:
        chances["An arm stops for harm"] = tally.harm
    if run.scenario.true_nulls:
        chances["A true null rejected, at the assumed VEs"] = tally.false_claim
    chances["Familywise error rate"] = nulls.false_claim
    if len(nulls.false_by_family) > 1:
        chances |= {
            f"Familywise error rate within {' + '.join(arm)}": chance for arm, chance in nulls.false_by_family.items()
        }
    return outcomes_table("The whole trial", list(chances), list(chances.values()), tally)


def _events(run: TrialSimulation) -> Iterator[tuple[str, str, Timed]]:
    """Each dated event, as its endpoint, its name and when it comes."""
    for name, endpoint in run.tally.endpoints.items():
        case = wording.counted_case(run.design.designs[name].bounds.count)
        for index, look in endpoint.looks.items():
            cases = endpoint.cases[index]
            about = "" if cases == run.design.designs[name].bounds.cases[index] else "about "
            counts = f": {about}{counted(round(cases), case)}" if math.isfinite(cases) else ""
            yield name, f"{analysis_name(index + 1, max(endpoint.looks) + 1)}{counts}", look
        yield name, "Decision", endpoint.settled
    yield "The whole trial", "Last decision", run.tally.end


def _calendar(run: TrialSimulation) -> Table:
    names, events, timed = zip(*_events(run), strict=True)
    data = {"endpoint": names, "event": events, "reached": [event.reached for event in timed]}
    months = Range(*floats([event.months for event in timed]).T).columns("month")
    columns = month_columns(run.scenario.start_date)
    if any(event.reached < 1 for event in timed):
        columns.append(Column("Cases reached", "reached", percent))
    return Table("Timeline: medians and 95% ranges", {**data, **months}, columns, group="endpoint")


def _relations(scenario: TrialScenario) -> str:
    """Sentences on which endpoints count the same cases, which lie within others, and which are independent."""
    plan, sentences = scenario.plan, []
    sharing = [
        [name for name, disease in scenario.disease_of.items() if disease == place]
        for place in range(len(scenario.diseases))
    ]
    sentences += [
        f"{listing(names)} count the same disease, in the same controls." for names in sharing if len(names) > 1
    ]
    for outer in plan.endpoints:
        if inner := [name for name, endpoint in plan.endpoints.items() if endpoint.keys.within == outer]:
            sentences.append(f"Every case of {listing(inner)} is a case of {outer}.")
    widest = [names[0] for names, disease in zip(sharing, scenario.diseases, strict=True) if disease.within is None]
    if len(widest) > 1:
        sentences.append(
            f"The cases of {listing(widest)} are taken to be independent. If one endpoint's cases include another's, "
            "say so with the key within."
        )
    return " ".join(sentences)


def omissions(trial: SolvedTrial) -> Iterator[str]:
    """What the plan has that is not simulated as it stands."""
    plans = {name: design.plan for name, design in trial.designs.items()}
    if names := [name for name, plan in plans.items() if plan.success.test in ("cox", "poisson")]:
        yield f"For {listing(names)}, a Wald test of the case split is simulated in place of the plan's model."
    if names := [
        name
        for name, plan in plans.items()
        if plan.harm and plan.harm.watches == "other" and not trial.plan.endpoints[name].keys.harm_cases
    ]:
        yield f"The harm boundary of {listing(names)} is not simulated; name the endpoint that it uses in harm_cases."
    if names := [name for name, plan in plans.items() if plan.conditions and plan.conditions.harm_cases]:
        yield f"For {listing(names)}, the wait for harm cases is not simulated, so analyses may be later than shown."
    if names := [name for name, plan in plans.items() if plan.margins]:
        yield f"For {listing(names)}, only the test against null_ve is simulated, and not the further margins."


def _conduct(run: TrialSimulation) -> str:
    """Sentences on when a simulated trial goes on, and what ends it."""
    stop = f" An early stop of {run.stop_on} ends the trial, with no extra analysis." if run.stop_on else ""
    return (
        "The trial continues while any endpoint that has alpha has an analysis left. Futility ends an endpoint and "
        f"those analysed with it, and harm ends its arm.{stop}"
    )


def _at_nulls(run: TrialSimulation) -> str:
    trials = side_trials(run.trials)
    return "as many" if trials == run.trials else whole(trials)


def _nulls(run: TrialSimulation) -> str:
    nulls = f"a true {_noun(run.scenario)} of {_ves(run._runs.nulls)}"
    return f"The familywise error rate assumes {nulls}, with harm and non-binding futility ignored."

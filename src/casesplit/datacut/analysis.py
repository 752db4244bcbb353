"""One cut worked out in memory: its new entry in the record, and then its results and reports from the record.

The route to a decision:

1. `with_counts` takes each endpoint's cases and primary analysis, and `due` says which endpoints are tested.
2. `history.trial_test` joins that row to the recorded ones, in a `GraphicalTest`.
3. Its `decisions` have `Graph.rejections` recycle alpha. It asks `SequentialTest.crossing` at each step.
4. That calls `monitor_looks`, which sets the new row's boundary from the alpha that the recorded rows left.
5. A row succeeds if its vaccine cases are at most that boundary or, for any primary analysis but the crude split, if
   its p-value is below the nominal alpha (`successes`, in `monitoring.decision`).
"""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from casesplit import __version__
from casesplit.calendar.forecast.forecast import pooled_per_counted
from casesplit.charts.fonts import MissingFontWarning
from casesplit.cohorts.conventions import doubt_about_origin
from casesplit.cohorts.planned import as_decided
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.content import Caution
from casesplit.core.errors import worded_by
from casesplit.core.rounding import counted, listing
from casesplit.datacut import counting, due, history
from casesplit.datacut.cut import Amendment, ClosedCut, OpenCut
from casesplit.datacut.derive import Derivation, Derived
from casesplit.datacut.estimands import supporting_results
from casesplit.datacut.folder import CLOSED_RESULTS, OPEN_RESULTS
from casesplit.datacut.forecasts import forecasts
from casesplit.datacut.further_analyses import further_fields
from casesplit.datacut.record import Cut, SectionDecision, Stop
from casesplit.datacut.sections.interface import ByArm
from casesplit.datacut.summary import CutSummary
from casesplit.designs.trial_design import TrialDesign
from casesplit.monitoring.graphical_test import EndpointDecision
from casesplit.monitoring.trial_monitoring import TrialMonitoring
from casesplit.plan.data_keys import as_plan_key


@contextmanager
def in_closed_session() -> Iterator[None]:
    """Keep back the warnings of work that sees the arms, since which of them arise can tell of the result.

    A report itself says where a font is missing.
    """
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("ignore", MissingFontWarning)
        yield


def with_counts(design: TrialDesign, derivation: Derivation, earlier: Sequence[Cut], cut: Cut) -> Cut:
    """The cut with each endpoint's cases and primary analysis, and with the endpoints that it tests."""
    before = earlier[-1] if earlier else None
    with in_closed_session():
        endpoints = {
            name: counting.at_cut(name, derivation, endpoint_design, cut.date, before, looking=True)
            for name, endpoint_design in design.designs.items()
        }
    columns = {name: dict(derived.everyone.columns()) for name, derived in derivation.endpoints.items()}
    read = {"endpoints": endpoints, "participants": derivation.participants.height, "columns": columns}
    return due.with_tests_chosen(design, earlier, cut.model_copy(update=read))


def with_decisions(design: TrialDesign, earlier: Sequence[Cut], cut: Cut, stop: Stop | None) -> Cut:
    """The cut with each endpoint's decision. This is the only place where one is made."""
    if not cut.endpoints:
        return cut
    with in_closed_session():
        decisions = history.trial_test(design, [*earlier, cut], stop).decisions
        endpoints = {
            name: at_cut.model_copy(update={"decided": decisions[name].as_recorded(cut.date)})
            for name, at_cut in cut.endpoints.items()
        }
    # Through JSON, so that the results are made from just what a later run will read.
    return Cut.model_validate(cut.model_copy(update={"endpoints": endpoints}).model_dump(mode="json"))


def open_notes(design: TrialDesign, derivation: Derivation) -> list[str]:
    """What the blinded team should know of how the data were read and counted."""
    notes = []
    if any(pooled_per_counted(design, name) != 1 for name in design.designs):
        notes.append(
            "The cases that each analysis counts cannot be given without unblinding, so those shown are pooled over "
            "all arms. The next analysis is forecast at the pooled number expected if every VE equals its target."
        )
    with worded_by(as_plan_key):
        doubts = (doubt_about_origin(derived.everyone.follow_up) for derived in derivation.endpoints.values())
        return [*map(Caution, dict.fromkeys(filter(None, doubts))), *notes, *derivation.notes]


@dataclass(frozen=True, eq=False)
class RecordedCut:
    """The last of `cuts`, as its results and reports show it. `stop` is the trial's, if it is to be shown."""

    design: TrialDesign
    derivation: Derivation
    cuts: Sequence[Cut]
    stop: Stop | None

    @property
    def entry(self) -> Cut:
        return self.cuts[-1]

    @cached_property
    def open(self) -> OpenCut:
        design, derivation, entry = self.design, self.derivation, self.entry
        blind = due.schedule_is_blind(design.plan, derivation)
        as_planned = entry.kind == "final" or (blind and due.all_analyses_done(design.plan, self.cuts))
        ended = as_planned or history.has_ended(self.cuts, self.stop)
        # What a stop has taken away is known only to those who know of the stop.
        asked = [name for name in design.designs if name in entry.looking or name in entry.after_stop]
        confirmed = [f"The extract was confirmed as complete, although {doubt}." for doubt in entry.confirmed]
        return OpenCut(
            design=design,
            date=entry.date,
            number=len(self.cuts),
            kind=entry.kind,
            tested=asked if blind or entry.kind != "look" or entry.named else None,
            ended=ended,
            # A stop is chosen once the results are seen, so a test there would not keep its type I error.
            tests_sections=as_planned and entry.kind != "follow-up" and not any(c.sections for c in self.cuts[:-1]),
            stopped_on=self.stop.cut if self.stop else None,
            rehearsal=entry.rehearsal,
            version=__version__,
            people=derivation.people,
            endpoints={name: derivation.pooled(name) for name in design.designs},
            origins={name: derived.everyone.follow_up.records.origin for name, derived in derivation.endpoints.items()},
            forecasts={} if ended else forecasts(design, derivation),
            sections=derivation.sections,
            amendments=[
                Amendment(cut.date, cut.amendment.reason, cut.amendment.changes) for cut in self.cuts if cut.amendment
            ],
            notes=[*open_notes(design, derivation), *confirmed],
        )

    @cached_property
    def closed(self) -> ClosedCut:
        remarks = list(self._remarks())
        stopped = (
            f"The trial was stopped at the cut of {self.stop.cut}. Reason: {self.stop.reason}" if self.stop else ""
        )
        if stopped and not stopped.endswith((".", "!", "?")):
            stopped += "."
        monitoring = None
        if self.design.designs:
            test = history.trial_test(self.design, self.cuts, self.stop)
            monitoring = TrialMonitoring(test, self.design, remarks, stopped)
        return ClosedCut(
            open=self.open,
            arms=self.derivation.arms,
            monitoring=monitoring,
            sections=self._sections(),
            cohorts={
                name: _as_tested(derived, test.decisions[name])
                for name, derived in self.derivation.endpoints.items()
                if derived.compared
            },
            changes=counting.changes_table(self.entry.endpoints),
            inputs=self.entry.inputs,
            ended=self.open.ended or bool(monitoring and monitoring.ended),
            notes=remarks if monitoring else [*filter(None, [stopped]), *remarks],
        )

    def _sections(self) -> dict[str, ByArm]:
        """Each section's results by arm, with what an earlier cut decided."""
        sections = self.open.sections_by_arm(self.derivation.arms)
        for cut in self.cuts[:-1]:
            for name in cut.sections.keys() & sections.keys():
                said = [f"For {each.comparison}: {each.conclusion}" for each in cut.sections[name].values()]
                standing = " ".join([f"The decision of the final analysis, of {cut.date}, stands.", *said])
                sections[name] = sections[name]._replace(standing=standing)
        return sections

    def section_decisions(self) -> dict[str, dict[str, SectionDecision]]:
        """What the sections decide at this cut, for its entry in the record."""
        return {name: dict(shown.decisions) for name, shown in self.closed.sections.items() if shown.decisions}

    def _remarks(self) -> Iterator[str]:
        entry = self.entry
        if entry.rehearsal:
            yield "This is a rehearsal. The arms were assigned at random, so no result by arm is the trial's."
        waiting = [name for name in entry.endpoints if name not in entry.looking and name not in entry.after_stop]
        if entry.kind == "look" and waiting:
            why = "only other endpoints were requested" if entry.named else "no planned analysis was due"
            yield f"Efficacy was not tested for {listing(waiting)} at this cut, because {why}."
        for name, derived in self.derivation.endpoints.items():
            at_cut, (first, last) = entry.endpoints[name], derived.cohort.follow_up.dosed
            if at_cut.counts is None:
                yield f"{name} is not analysed at this cut, because an arm has no person-time yet."
            elif not at_cut.counts.conditions_met and name in entry.looking:
                yield f"{name} was not tested, because the prespecified model could not be fitted."
            if (first, last) != derived.everyone.follow_up.dosed:
                ends = listing([f"{words} {day}" for words, day in (("from", first), ("up to", last)) if day])
                yield (
                    f"For {name}, the data show that the vaccine arm enrolled only {ends}, so it is compared with the "
                    "controls randomised in that period. The plan does not give the dates on which the arm was open."
                )
            if at_cut.changes:
                kinds = ["added late" if case.change == "added" else case.change for case in at_cut.changes]
                parts = [f"{counted(kinds.count(kind), 'case')} {kind}" for kind in dict.fromkeys(kinds)]
                yield f"For {name}, these changes since the previous cut count from this one: {listing(parts)}."

    def results(self) -> dict[str, bytes]:
        """The content of the open and the closed results."""
        opened = CutSummary(self.open, [cut.date for cut in self.cuts]).to_dict()
        with in_closed_session():
            return {OPEN_RESULTS: _as_json(opened), CLOSED_RESULTS: _as_json(self._closed_results())}

    def _closed_results(self) -> dict[str, Any]:
        monitoring, entry = self.closed.monitoring, self.entry
        results = monitoring.to_dict() if monitoring else dict[str, Any](endpoints=[], ended=self.closed.ended)
        if monitoring and monitoring.runs and not self.design.plan.lists_endpoints:
            # For such a plan, `monitor` gives the one endpoint's fields at the top.
            (run,), (endpoint,) = monitoring.runs.values(), results["endpoints"]
            as_recorded = {key: endpoint[key] for key in ("looks", "decision", "estimate", "conditional_power")}
            results |= run.to_dict() | as_recorded | {key: results[key] for key in ("ended", "explanation", "notes")}
        for endpoint in results["endpoints"]:
            derived, endpoint["analyses"] = self.derivation.endpoints[endpoint["name"]], []
            if not entry.rehearsal:  # whose results must be the same with a column of arms as without
                endpoint["data_notes"] = derived.cohort.follow_up.records.notes[1:]  # the first gives the arms' codes
            if entry.kind != "safety":
                endpoint |= further_fields(derived.cohort) | {"analyses": supporting_results(derived.supporting)}
        changes = [
            {"endpoint": name, **case.model_dump(mode="json")}
            for name, at_cut in entry.endpoints.items()
            for case in at_cut.changes
        ]
        for name, shown in self.closed.sections.items():
            results[name] = [{"arm": arm, **result.to_dict()} for arm, result in shown.comparisons.items()]
            for cut in self.cuts:
                for comparison in results[name]:
                    if recorded := cut.sections.get(name, {}).get(comparison["arm"]):
                        comparison["decision"] = recorded.decision
            results |= shown.fields
        return results | {
            "cut": str(entry.date),
            "cuts": [str(cut.date) for cut in self.cuts],
            "kind": entry.kind,
            "stop": {"cut": str(self.stop.cut), "reason": self.stop.reason} if self.stop else None,
            "rehearsal": entry.rehearsal,
            "changes": changes,
            "disposition": self.derivation.arms.disposition(),
        }

    def reports(self, formats: Sequence[str]) -> dict[str, bytes]:
        """The content of each report. Which of them there are never depends on the arms."""
        if not formats:
            return {}
        from casesplit.datacut.reports import reports
        from casesplit.datacut.reports.shared_sections import Shared

        shared, files = Shared(self.open), dict[str, bytes]()
        # A stop comes after its cut's open and closed reports, and leaves them as they were.
        if not (self.stop and self.stop.cut == self.entry.date):
            files |= reports.open_files(shared, formats)
            with in_closed_session():
                files |= reports.closed_files(self.closed, shared, formats)
        if self.open.ended:
            with in_closed_session():
                files |= reports.final_files(self.closed, shared, formats)
        return files


def _as_tested(derived: Derived, decision: EndpointDecision) -> AnalysedCohort:
    """An endpoint's cohort, by the test that decided it, and with intervals at the alpha that it has been given.

    At its design's smaller alpha, the efficacy table could include a null hypothesis that the conclusion rejects.
    A level that the plan states is kept.
    """
    cohort = as_decided(derived.cohort, decision.monitoring) if decision.monitoring else derived.cohort
    if decision.alpha <= derived.endpoint.plan.alpha or "level" in derived.endpoint.data:
        return cohort
    return replace(cohort, settings=replace(cohort.settings, level=1 - 2 * decision.alpha))


def _as_json(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=1, allow_nan=False, ensure_ascii=False) + "\n").encode()

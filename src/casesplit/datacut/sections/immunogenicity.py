"""The titres of a data cut. Even pooled they can reveal the arms, so all that is made from them is closed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools
from casesplit.core.defaults import DEFAULT_ALPHA
from casesplit.core.errors import InputError, quoted_list, worded_by
from casesplit.core.options import codes
from casesplit.core.rounding import counted
from casesplit.datacut.arms import Arms, spelled, window_in_words
from casesplit.datacut.participants import NO_ARM, rows_for, set_labels
from casesplit.datacut.record import SectionDecision
from casesplit.datacut.sections.interface import ByArm, SectionFiles
from casesplit.immunogenicity import text
from casesplit.immunogenicity.comparison import Measures
from casesplit.immunogenicity.result import Immunogenicity
from casesplit.immunogenicity.samples import Samples, read_samples
from casesplit.immunogenicity.settings import Settings
from casesplit.plan.data_keys import as_plan_key

_IN_THE_PLAN = partial(as_plan_key, section="immunogenicity")
_UNDATED = "The samples have no dates, so all are taken to have been collected by the data cut."
_REHEARSAL = "In a rehearsal the titres are drawn at random too, since the real ones could reveal the arms."


@dataclass(frozen=True, eq=False)
class TitreData:
    """The file of a plan's [immunogenicity] section, at one cut. The arms are those of the list, as randomised."""

    files: SectionFiles
    measures: Measures

    pooled = None

    def columns(self) -> Mapping[str, str]:
        return self.measures.samples.headings

    def require_arms(self, arms: Arms) -> None:
        """Refuse ids that match nobody in the list, and lots that are not its arms."""
        if not self.measures.samples.ids.is_in(arms.participants["id"].implode()).any():
            problem = f"no id in {self.files.table().label} is that of a participant who was randomised by the cut"
            raise InputError(problem, "write the ids as [data] has them", "immunogenicity.table")
        lots = codes(self.files.keys.get("lots"))
        if lots and len(spelled(list(arms.labels), lots)) < len(lots):
            problem = f"immunogenicity.lots is {quoted_list(lots)}, and the arms are {quoted_list(list(arms.labels))}"
            raise InputError(problem, "name arms of the trial, each once", "immunogenicity.lots")

    def _compared(self, arms: Arms) -> Iterator[tuple[dict[str, Bools], bool, str]]:
        """The groups of each analysis, as rows of the list; whether the plan tests them; and their window."""
        people, keys = arms.participants, self.files.keys
        present, lots = list(arms.labels), codes(keys.get("lots"))
        members, shown = arms.members(), np.zeros(people.height, dtype=bool)

        def named(rows: Bools) -> str:
            return arms.label(spelled(present, people["arm"].filter(rows).unique().to_list()))

        if lots:
            names = [arms.treatment(lot) for lot in lots]
            groups = {name: members[name] for name in (sorted(names) if arms.coded else names)}
            shown |= np.logical_or.reduce(list(groups.values()))
            yield groups, True, ""
        # The section's own words for the arms matter only where they choose among the list's.
        chosen = {key: keys[key] for key in ("vaccine", "control") if spelled(present, codes(keys.get(key)))}
        for pair in arms.rows_of_pairs(people["arm"], people["randomised"], chosen):
            shown |= pair.vaccine | pair.control
            yield (
                {named(pair.vaccine): pair.vaccine, named(pair.control): pair.control},
                not lots,
                window_in_words(pair.window),
            )
        for name, rows in members.items():
            if name != NO_ARM and rows.any() and not (shown & rows).any():
                yield {name: rows}, False, ""

    def by_arm(self, arms: Arms, *, final: bool) -> ByArm:
        """Margins are tested only at the final analysis, since a test at every cut would inflate the type I error."""
        samples, planned = self.measures.samples, self.measures.settings
        listed = rows_for(samples.ids, arms.participants.select("id").with_row_index("row"))["row"]
        notes = []
        if unlisted := int((listed.is_null().to_numpy() & samples.in_set).sum()):
            notes.append(f"Left out: {counted(unlisted, 'participant')} with titres, not randomised by the data cut.")
        undecided = ""
        if planned.decides and not final:
            claim = text.claim(bool(planned.lots), planned.margin, planned.response_margin)
            undecided = text.sentence(f"{claim} is tested only at the final analysis; these results are descriptive")

        comparisons = {}
        for groups, is_tested, window in self._compared(arms):
            population = f"{samples.population}, randomised {window}" if window else samples.population
            keys = _keys(self.files) | ({} if is_tested else {"lots": None})
            settings = Settings(keys, tested=is_tested and final)
            result = Immunogenicity(
                Measures(replace(samples, population=population), settings),
                {name: pl.Series(rows).gather(listed).fill_null(False).to_numpy() for name, rows in groups.items()},
                notes,
                undecided if is_tested else "",
                {heading: arms.report.label_of(heading) for heading in settings.by},
            )
            first = "Lots" if settings.lots else next(iter(groups))
            comparisons[first if first not in comparisons else " v ".join(groups)] = result
        lead = _REHEARSAL if self.files.blind else "" if "date" in samples.headings else _UNDATED
        if planned.decides and all(len(result.groups) == 1 for result in comparisons.values()):
            lead = f"No arm has a control to be compared with, so no margin is tested. {lead}".strip()
        decisions = {
            name: SectionDecision(decision=result.decision, comparison=result.compared, conclusion=result.conclusion())
            for name, result in comparisons.items()
            if result.decision
        }
        return ByArm(comparisons, lead=lead, decisions=decisions)


def _keys(files: SectionFiles) -> dict[str, Any]:
    """The section's keys, with the level of the intervals that the plan implies."""
    plan, keys = files.plan, files.keys
    alpha = DEFAULT_ALPHA if plan.endpoints else plan.alpha
    tests_arms = "lots" not in keys and not keys.keys().isdisjoint(("margin", "response_margin"))
    if tests_arms and plan.sections.share_alpha:
        alpha /= len(plan.arms)  # Bonferroni
    return {"level": 1 - 2 * alpha, **keys}


def _drawn_at_random(samples: Samples) -> Samples:
    """The same samples, with log-normal titres that rise after the baseline and owe nothing to the real ones."""
    later = np.isin(np.arange(len(samples.visits)), samples.later_visits)[:, None]
    drawn = np.random.default_rng(1).lognormal(np.log(np.where(later, 200, 20)), 1, samples.titre.shape)
    unmarked = np.zeros_like(samples.below)
    return replace(samples, titre=np.where(np.isnan(samples.titre), np.nan, drawn), below=unmarked, above=unmarked)


def read_immunogenicity(files: SectionFiles) -> TitreData:
    """Read and check the file of [immunogenicity]."""
    plan, keys = files.plan, _keys(files)
    with worded_by(_IN_THE_PLAN):
        settings = Settings(keys | {"arm": plan.data.arm})
        # Where the list of participants comes from this table, each one's rows must agree on the arm.
        gives_arms = keys.get("table") == plan.data.table and not plan.data.adsl and not files.blind
        adsl = files.adsl() if "adsl" in keys else None
        samples = read_samples(files.table(), adsl, settings, by_arm=gives_arms, cut=files.cut, ongoing=True)
        labels = {heading.casefold(): label for heading, label in set_labels(plan).items()}
        population = labels.get(samples.headings.get("population", "").casefold(), samples.population)
        samples = replace(_drawn_at_random(samples) if files.blind else samples, population=population)
        return TitreData(files, Measures(samples, settings))

"""Every death, and every event that the tables of adverse events do not count, so that none is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from casesplit.core.arrays import Bools
from casesplit.core.rounding import counted, listing, whole
from casesplit.core.table import Column, Table
from casesplit.safety.adverse_events.records import COUNTED, CROSSED_OVER, DISPUTED, OUTSIDE_SET, AdamTables
from casesplit.safety.wording import in_arm

_DIED_LATER = "Died after the data cut, of an event that began by it"
_GRAVE = pl.col("serious") | pl.col("fatal")


@dataclass(frozen=True, eq=False)
class Account:
    """`events` has the rows of `AdamTables.account`, each with its participant's `arm`.

    `names` are the arms that have a column even if none of these is theirs.
    """

    events: pl.DataFrame
    names: Sequence[str]
    records_deaths: bool

    @classmethod
    def of(cls, tables: AdamTables, compared: Bools, arm: pl.Series, names: Sequence[str]) -> "Account":
        """`compared` are the rows of ADSL that the other tables cover, and `arm` names each row's arm."""
        events = tables.account(compared)
        return cls(events.with_columns(arm=arm.gather(events["person"])), names, tables.died is not None)

    def _by_arm(self, events: pl.DataFrame, *keys: str) -> tuple[pl.DataFrame, list[Column]]:
        """The people of each arm under each value of `keys`, and a column to show for each arm."""
        arms = list(dict.fromkeys([*self.names, *events["arm"].unique().sort()]))
        people = {f"arm_{at}": pl.col("person").filter(pl.col("arm") == arm).n_unique() for at, arm in enumerate(arms)}
        columns = [Column(arm, key, whole, span="Participants") for arm, key in zip(arms, people, strict=True)]
        return events.group_by(*keys, maintain_order=True).agg(**people) if keys else events.select(**people), columns

    @property
    def deaths(self) -> pl.DataFrame:
        """A row for each person who died, with a fatal event that is counted if they have one."""
        why = pl.when("died").then(pl.col("why").replace(DISPUTED, COUNTED)).otherwise(pl.lit(_DIED_LATER))
        fatal = self.events.filter("fatal").with_columns(why=why)
        return fatal.sort(~pl.col("died"), "why", "person").unique("person", keep="first", maintain_order=True)

    @property
    def _apart(self) -> pl.DataFrame:
        return self.events.filter(pl.col("why") != COUNTED)

    def _deaths_table(self) -> Table:
        deaths = self.deaths.with_columns(label=pl.col("why").replace(COUNTED, "Counted as a fatal adverse event"))
        total, columns = self._by_arm(deaths.filter("died"))
        total = total.with_columns(label=pl.lit("Deaths from any cause"))
        counts = pl.concat([total, self._by_arm(deaths, "label")[0]], how="diagonal")
        data: dict[str, Any] = counts.to_dict(as_series=False)
        data["depth"] = [0, *(int(label != _DIED_LATER) for label in data["label"][1:])]
        note = "Includes every death that is recorded, with an adverse event or in the subject-level data."
        return Table("Deaths", data, [Column("", "label"), *columns], indent="depth", footnotes=[note])

    def _apart_table(self) -> Table:
        """By why and by term. Events that are neither serious nor fatal share a line, except outside the safety set."""
        serious = pl.col("serious") & (pl.col("why") != DISPUTED)
        mark = pl.when("fatal").then(pl.lit(" (fatal)")).when(serious).then(pl.lit(" (serious)")).otherwise(pl.lit(""))
        named = _GRAVE | (pl.col("why") == OUTSIDE_SET)
        label = pl.when(named).then(pl.col("term") + mark).otherwise(pl.lit("Any that is not serious"))
        events = self._apart.with_columns(label=label)
        events = events.sort("why", "fatal", "serious", "label", descending=[False, True, True, False])
        counts, columns = self._by_arm(events, "why", "label")
        title = "Adverse events that the other tables do not count"
        data, note = counts.to_dict(as_series=False), "Every fatal or serious event among them is listed by its term."
        return Table(title, data, [Column("Preferred term", "label"), *columns], group="why", footnotes=[note])

    def tables(self) -> list[Table]:
        """The table of deaths is a detail, since the summary gives their number and the other table any exception."""
        deaths = [self._deaths_table().as_detail()] if self.records_deaths else []
        return [*deaths, self._apart_table()] if self._apart.height else deaths

    def summary(self) -> str:
        """How many died, and whose serious events the other tables lack. Empty if there is nothing to tell."""

        def people(events: pl.DataFrame, did: str) -> str:
            arms = events.unique("person")["arm"]
            clause = f"{counted(len(arms), 'participant')} {did}"
            if len(self.names) == 1:
                return clause
            names = dict.fromkeys([*self.names, *arms.sort()])
            return f"{clause}: {listing([f'{(arms == arm).sum():,} {in_arm(arm)}' for arm in names])}"

        sentences = []
        if self.records_deaths:
            by_cut, later = self.deaths.filter("died"), self.deaths.filter(died=False)
            if by_cut.height:
                sentences.append(f"In all, {people(by_cut, 'died')}.")
            elif not later.height:
                sentences.append("No deaths were reported.")
            if later.height:
                sentences.append(f"After the data cut, {people(later, 'died of an event that had begun by then')}.")
        if (crossed := self._apart.filter(why=CROSSED_OVER)).height:
            sentences.append(f"After a crossover, {people(crossed, 'had adverse events, which are counted apart')}.")
        if (grave := self._apart.filter(_GRAVE, pl.col("why") != CROSSED_OVER)).height:
            omitted = people(grave, "whose serious or fatal event is not counted in the overview")
            sentences.append(f"A separate table covers {omitted}.")
        return " ".join(sentences)

    def fields(self) -> dict[str, Any]:
        def people(events: pl.DataFrame, *keys: str) -> list[dict[str, Any]]:
            counts = events.group_by("arm", *keys).agg(participants=pl.col("person").n_unique())
            return counts.sort("arm", *keys).with_columns(pl.col("why").replace(COUNTED, None)).to_dicts()

        return {
            "deaths": people(self.deaths, "why") if self.records_deaths else None,
            "not_counted": people(self._apart, "why", "term", "serious", "fatal"),
        }

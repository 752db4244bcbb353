"""The sections of a plan that describe the whole trial, and not any one test."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from casesplit.plan.scenario import Moment, Share
from casesplit.sequential.schema import ONE_OR_MORE, Conflict, Flag, Section

DOCUMENT_FORMATS = ("pdf", "docx", "rtf", "html")
# What ADaM's usual columns are called, unless the plan labels them. A study may have several flags for one kind of set.
_ADAM_LABELS = {
    r"AGE": "Age",
    r"AGEGR1": "Age group",
    r"AGEGR(\d)": r"Age group \1",
    r"SEX": "Sex",
    r"RACE": "Race",
    r"ETHNIC": "Ethnicity",
    r"COUNTRY": "Country",
    r"REGION1": "Region",
    r"SITEID": "Site",
    r"PP\w*FL": r"Per-protocol set (\g<0>)",
    r"FAS\w*FL": r"Full analysis set (\g<0>)",
    r"MITT\w*FL": r"Modified intention-to-treat set (\g<0>)",
    r"ITT\w*FL": r"Intention-to-treat set (\g<0>)",
    r"EVA?L\w*FL": r"Evaluable set (\g<0>)",
    r"SAF\w*FL": r"Safety set (\g<0>)",
}

Text: TypeAlias = Annotated[str, Field(strict=True, min_length=1, max_length=500)]
Name: TypeAlias = Annotated[str, Field(strict=True, min_length=1, max_length=100)]
_ArmCode: TypeAlias = Annotated[Name, BeforeValidator(lambda code: str(code) if type(code) in (int, float) else code)]


def _labelled(columns: Any) -> Any:
    """Columns with their labels. One that is given without a label is its own."""
    listed = [columns] if isinstance(columns, str) else columns
    return {str(name): name for name in listed} if isinstance(listed, list | tuple) else columns


_Labelled: TypeAlias = Annotated[Mapping[str, Text], BeforeValidator(_labelled)]


class Study(Section):
    title: Text | None = Field(None, description="The trial's title, for every page of its reports.")
    protocol: Text | None = Field(None, description="The protocol's number.")
    sponsor: Text | None = Field(None, description="Who sponsors the trial.")
    vaccine_label: Text | None = Field(None, description="What reports call the vaccine arm.")
    control_label: Text | None = Field(None, description="What reports call the control arm.")
    intercurrent_events: Text | None = Field(None, description="The estimands' strategy for intercurrent events.")


class ReportKeys(Section):
    site: Text | None = Field(None, description="The column of sites.")
    status: Text | None = Field(None, description="The column that says ongoing, completed or discontinued: EOSSTT.")
    left: Text | None = Field(None, description="The column of dates of leaving the trial: EOSDT.")
    reason: Text | None = Field(None, description="The column of reasons for leaving the trial: DCSREAS.")
    death: Text | None = Field(None, description="The column of dates of death: DTHDT.")
    sets: _Labelled = Field(
        default_factory=dict, description="The flags of analysis sets: a list, or each with its label."
    )
    exclusions: Mapping[str, Text] = Field(
        default_factory=dict, description="For a set's flag, the column of reasons for being left out of it."
    )
    labels: Mapping[str, Text] = Field(default_factory=dict, description="What reports call other columns and arms.")
    baseline: _Labelled = Field(
        default_factory=dict, description="The columns of the baseline table: a list, or each with its label."
    )
    coded_arms: Flag = Field(False, description="Call the arms A and B in the closed report.")
    listings: Flag = Field(True, description="List deaths, serious events and cases beside the closed reports.")
    formats: Annotated[tuple[Literal["pdf", "docx", "rtf", "html"], ...], ONE_OR_MORE] = Field(
        ("pdf",), description="The formats of the reports; none, to write only the results."
    )
    paper: Literal["a4", "letter"] = Field("a4", description="The size of the page.")
    prior: Flag = Field(False, description="Show Bayesian figures, though the plan does not rest on them.")
    numbers: Mapping[str, Text] = Field(default_factory=dict, description="Other numbers, by the printed label.")
    titles: Mapping[str, Text] = Field(default_factory=dict, description="Other titles, by the printed label.")
    drop: Annotated[tuple[Text, ...], ONE_OR_MORE] = Field(
        (), description="Tables and figures to leave out, by the printed label or title."
    )

    def label_of(self, name: str) -> str:
        """The user's label for a column or for an arm's code, or else ADaM's, or else the name itself."""
        labels = (
            label
            for given in (self.labels, self.sets, self.baseline)
            for key, label in given.items()
            if key.casefold() == name.casefold() and label != key
        )
        usual = (match.expand(label) for form, label in _ADAM_LABELS.items() if (match := re.fullmatch(form, name)))
        return next(labels, None) or next(usual, name)


class Arm(Section):
    """A vaccine arm. It is compared with the controls who enrolled while it was open."""

    name: _ArmCode = Field(description="The arm's code in the data, as its endpoints give it in data.vaccine.")
    label: Text | None = Field(None, description="What reports call it.")
    opens: Moment | None = Field(None, description="Its first day of enrolment, or months from the start.")
    closes: Moment | None = Field(None, description="Its last day of enrolment, or months from the start.")


class SupportingAnalysis(Section):
    """Another analysis of an endpoint, such as intention-to-treat. It spends no alpha, and has no boundary."""

    label: Text = Field(description="What reports call it.")
    data: Mapping[str, Any] = Field(description="The keys of [data] in which it differs from the primary analysis.")


class EndpointKeys(Section):
    """An endpoint's place in the trial. Beside these, it may have any key of a plan."""

    name: Name = Field(description="The endpoint's name, as in the table of analyses.")
    label: Text | None = Field(None, description="The endpoint in words, for the titles of tables.")
    population: Text | None = Field(None, description="The analysis set in words, for the titles of tables.")
    weight: Share | None = Field(None, description="Its share of alpha at the start.")
    passes: Mapping[str, Share] | None = Field(
        None, description="Where its alpha is recycled once its null is rejected."
    )
    follows: Name | None = Field(None, description="The endpoint with which this one is analysed.")
    within: Name | None = Field(None, description="The endpoint whose cases include all of this one's.")
    harm_cases: Name | None = Field(None, description="The endpoint whose cases this one's harm boundary counts.")
    data: Mapping[str, Any] = Field(default_factory=dict, description="Keys of [data], for this endpoint alone.")
    analyses: tuple[SupportingAnalysis, ...] = Field((), description="Its supporting analyses.")


class TrialKeys(Section):
    study: Study = Field(default_factory=lambda: Study.model_validate({}), description="What reports say of the study.")
    data: Mapping[str, Any] = Field(default_factory=dict, description="The participants' table, as for cohort.")
    safety: Mapping[str, Any] = Field(default_factory=dict, description="ADAE and ADSL, as for safety events.")
    reactions: Mapping[str, Any] = Field(default_factory=dict, description="The diary, as for safety reactions.")
    surveillance: Mapping[str, Any] = Field(default_factory=dict, description="The design of safety surveillance.")
    immunogenicity: Mapping[str, Any] = Field(
        default_factory=dict, description="The table of titres, as for immunogenicity analyze."
    )
    report: ReportKeys = Field(
        default_factory=lambda: ReportKeys.model_validate({}),
        description="What the DSMB's reports and the final report hold.",
    )
    endpoints: tuple[EndpointKeys, ...] = Field((), description="The endpoints, in order.")
    analyses: tuple[SupportingAnalysis, ...] = Field((), description="Those of each endpoint that lists none itself.")
    arms: tuple[Arm, ...] = Field((), description="When each vaccine arm enrols.")
    share_alpha: Flag = Field(True, description="Whether the arms share alpha, or each has its own, as in a platform.")
    co_primary: tuple[Name, ...] = Field((), description="Endpoints that must all succeed for any to count.")
    look_back: Flag = Field(True, description="Whether an endpoint that gains alpha may use its earlier analyses.")

    def conflicts(self) -> Iterator[Conflict]:
        for key in ("endpoints", "arms"):
            seen = set()
            for place, entry in enumerate(getattr(self, key), start=1):
                if (name := entry.name.strip().casefold()) in seen:
                    path = f"{key}[{place}].name"
                    yield Conflict(path, f"{path} is {entry.name!r}, like an earlier one", "give each its own name")
                seen.add(name)
        for path, analyses in self.listed_analyses().items():
            labels = [analysis.label.strip().casefold() for analysis in analyses]
            for place, label in enumerate(labels):
                if label in labels[:place]:
                    key = f"{path}[{place + 1}].label"
                    yield Conflict(key, f"{key} is {analyses[place].label!r}, like an earlier one", "give each its own")

    def listed_analyses(self) -> dict[str, tuple[SupportingAnalysis, ...]]:
        """Each list of supporting analyses, by its path in the plan."""
        of_endpoints = {f"endpoints[{place}].analyses": entry.analyses for place, entry in enumerate(self.endpoints, 1)}
        return {"analyses": self.analyses, **of_endpoints}

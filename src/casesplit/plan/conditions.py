"""The plan's [conditions] section: what the data must hold before an endpoint is tested, or its null is rejected."""

import datetime
from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from casesplit.core.rounding import counted, listing, stated
from casesplit.data.dates import one_date
from casesplit.sequential.schema import Count, Number, Section, Ve


class Conditions(Section):
    """None of these can raise the type I error.

    All but `min_estimate` are blind to the arms, so waiting for them does not bias the test. `min_estimate` never
    moves an analysis: it can only prevent a rejection.
    """

    follow_up_months: Annotated[Number, Field(gt=0)] | None = Field(None, description="Minimum median follow-up.")
    harm_cases: Count | None = Field(None, description="The fewest harm cases, such as severe ones, in both arms.")
    date: Annotated[datetime.date, BeforeValidator(lambda value: one_date("date", value))] | None = Field(
        None, description="The earliest date of an analysis."
    )
    cases: Mapping[str, Count] | None = Field(None, description="The fewest cases of these endpoints, in both arms.")
    min_estimate: Mapping[str, Ve] | None = Field(
        None, description="The observed VE that each of these endpoints needs before efficacy is declared."
    )

    def wanted(self) -> dict[str, str]:
        """The conditions on the endpoint's own data, in words, by key."""
        words = {
            "follow_up_months": self.follow_up_months and f"a median follow-up of {self.follow_up_months:g} months",
            "harm_cases": self.harm_cases and counted(self.harm_cases, "harm case"),
            "date": self.date and f"a data cut on or after {self.date}",
        }
        return {key: text for key, text in words.items() if text}

    def wanted_cases(self) -> dict[str, str]:
        """The conditions on endpoints' cases, in words, by endpoint."""
        return {name: f"{counted(fewest, 'case')} of {name}" for name, fewest in (self.cases or {}).items()}

    def wanted_estimates(self) -> dict[str, str]:
        """The conditions on endpoints' estimates, in words, by endpoint."""
        least = (self.min_estimate or {}).items()
        return {name: f"an observed VE of at least {stated(ve)} for {name}" for name, ve in least}

    def describe(self) -> str:
        """The sentences for a statistical analysis plan."""
        sentences = []
        if wanted := [*self.wanted().values(), *self.wanted_cases().values()]:
            sentences.append(f"Each analysis requires {listing(wanted)}.")
        if self.min_estimate:
            sentences.append(
                f"Declaring efficacy also requires {listing(list(self.wanted_estimates().values()))}, which can only "
                "lower the type I error and the power that are given here."
            )
        return " ".join(sentences)

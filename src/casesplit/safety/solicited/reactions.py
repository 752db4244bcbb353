"""`safety.reactions`: solicited reactions from a diary."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from casesplit.core.defaults import DEFAULT_LEVEL
from casesplit.core.errors import InputError, option
from casesplit.core.options import Code, Day, Heading, public
from casesplit.core.percent import Percent
from casesplit.data.settings import ReactionSettings
from casesplit.data.source import TableLike, as_source
from casesplit.safety.solicited.grading import SCALES

if TYPE_CHECKING:
    from casesplit.safety.solicited.tables import Reactions


@public(group={"scale": "Grading", "local": "Kinds of reaction", "adsl": "From CDISC"})
def reactions(
    table: TableLike,
    *,
    vaccine: Code | Sequence[Code] | None = None,
    control: Code | Sequence[Code] | None = None,
    arm: Heading | None = None,
    by: Heading | Sequence[Heading] | None = None,
    days: int = ReactionSettings.days,
    dose_day: int | None = None,
    level: Percent = DEFAULT_LEVEL,
    cut: Day | None = None,
    pooled: bool = False,
    scale: Annotated[str, tuple(SCALES)] = ReactionSettings.scale,
    fever_c: Sequence[str | float] | None = None,
    fever_f: Sequence[str | float] | None = None,
    diameter_mm: Sequence[str | float] | None = None,
    local: str | Sequence[str] | None = None,
    systemic: str | Sequence[str] | None = None,
    other: str | Sequence[str] | None = None,
    adsl: TableLike | None = None,
    vs: TableLike | None = None,
    population: Heading | None = None,
) -> "Reactions":
    """Tabulate solicited reactions (reactogenicity) after each dose, by arm and worst grade.

    Args:
        table: A diary with id, arm, dose, day, and either a column for each reaction or the columns reaction and
            grade. Or CDISC's ADFACE or ADCE.
        vaccine: The vaccine arm's code.
        control: The control arm's code, where there are more than two arms.
        arm: The column of the arm received, if it is not arm, TRT01A or ACTARM.
        by: Columns of subgroups, such as an age group.
        days: How many days count after each dose, from the day of the dose.
        dose_day: The diary's number for the day of the dose, 0 or 1. It is 1, unless its dates show
            otherwise or its days run from 0 and stop short of 7.
        level: The confidence level of the two-sided intervals.
        cut: Count only the answers up to this date.
        pooled: Count everyone together and use no arm, for a blinded review.
        scale: How temperatures and diameters are graded: by FDA's scale of 2007, or by Pfizer's.
        fever_c: The trial's own cut-offs for fever in °C: the lowest value of each grade, such as 37.5 38.1 39.1.
        fever_f: The same in °F. Either is converted for the other unit, unless both are given.
        diameter_mm: The same for diameters, in mm. A cut-off such as >50 begins just above 50.
        local: Reactions to count as local, where their names do not show it.
        systemic: Reactions to count as systemic.
        other: Items to show as neither local nor systemic, like the use of antipyretics.
        adsl: ADaM's table of participants, which gives the arms, the safety analysis set and subgroups.
        vs: SDTM's VS, or another table of the diary's temperatures.
        population: The flag for the safety analysis set, if it is not SAFFL; or all.

    Returns:
        For each dose, reaction and arm: those who answered, those at each worst grade, the exact interval, and the
        median onset and duration.

    Examples:
        >>> import casesplit as cs
        >>> row = reactions(cs.example("synthetic-diary.csv"), vaccine="Vaccine").to_dict()["rows"][0]
        >>> row["dose"], row["reaction"], row["vaccine_cases"], row["vaccine_participants"]
        ('1', 'Any local', 26, 30)
    """
    keywords = {key: value for key, value in locals().items() if key not in ("table", "adsl", "vs", "cut", "pooled")}
    settings = ReactionSettings(**keywords)
    # The other commands of `safety` need not load the table reader.
    from casesplit.safety.solicited.participants import read_participants

    for keyword in ("vaccine", "control", "arm"):
        if pooled and keywords[keyword] is not None:
            remedy = f"leave it out, or {option('pooled', True)}"
            raise InputError(f"{option(keyword)} is for a comparison of arms", remedy, keyword)
    source = as_source(table)
    subjects, temperatures = (None if beside is None else as_source(beside) for beside in (adsl, vs))
    people = read_participants(settings, source, subjects, temperatures, cut)
    everyone = people.pooled(settings)
    if not everyone.groups[0].members.any():
        raise InputError(f"{source.label} has no answer {everyone.period} of a dose{f', by {cut}' if cut else ''}")
    return everyone if pooled else people.in_two_arms(everyone, settings)

"""`immunogenicity.analyze`: its options, and the arms that they name."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypeAlias

from casesplit.core.arrays import Bools
from casesplit.core.defaults import DEFAULT_LEVEL
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.options import Code, Heading, Ratio, codes, public
from casesplit.core.percent import Percent
from casesplit.core.rounding import counted
from casesplit.data.codes import Coded, choose_arms, coded
from casesplit.data.settings import Codes, Headings
from casesplit.data.source import TableLike
from casesplit.immunogenicity import settings as choices
from casesplit.immunogenicity import text
from casesplit.immunogenicity.comparison import Measures
from casesplit.immunogenicity.result import Immunogenicity
from casesplit.immunogenicity.samples import Samples, read_samples
from casesplit.immunogenicity.settings import Settings

MAX_LOTS = 6
TitreByAssay: TypeAlias = float | str | Sequence[float | str] | Mapping[str, float] | None


@public(group={"margin": "Decision", "lloq": "Limits and responses", "ancova": "Adjustment", "adsl": "Participants"})
def analyze(
    table: TableLike,
    *,
    vaccine: Codes = None,
    control: Codes = None,
    baseline: Code | None = None,
    titres: Headings = None,
    level: Percent = DEFAULT_LEVEL,
    margin: Ratio | None = None,
    response_margin: Percent | None = None,
    min_ratio: Ratio | None = None,
    visit: Codes = None,
    assays: str | Sequence[str] | None = None,
    lots: str | Sequence[str] | None = None,
    lloq: TitreByAssay = None,
    uloq: TitreByAssay = None,
    threshold: TitreByAssay = None,
    censoring: Annotated[str, choices.CENSORING] = choices.CENSORING[0],
    above_uloq: Annotated[str, choices.ABOVE_ULOQ] = choices.ABOVE_ULOQ[0],
    response: Annotated[str, choices.RESPONSES] = choices.RESPONSES[0],
    fold: float = choices.DEFAULT_FOLD,
    response_titre: TitreByAssay = None,
    fold_rise_from: Annotated[str, choices.FOLD_RISE_FROM] = choices.FOLD_RISE_FROM[0],
    ancova: bool = False,
    covariates: Headings = None,
    factors: Headings = None,
    adsl: TableLike | None = None,
    arm: Heading | None = None,
    population: Heading | None = None,
    by: Headings = None,
) -> Immunogenicity:
    """Summarise antibody titres by arm, and test non-inferiority, superiority or lot consistency.

    Args:
        table: A row for each sample, with id, arm, visit, titre, and assay if there are several. Or a row for each
            participant, with a column for each visit. Or CDISC's ADIS.
        vaccine: The vaccine arm's code.
        control: The control arm's code, where there are more than two arms.
        baseline: The visit before vaccination, if neither its name nor ABLFL shows it; or none.
        titres: The columns of titres, one for each visit or assay, if their headings do not show which they are.
        level: The confidence level of the two-sided intervals.
        margin: The GMT ratio, vaccine over control, that the lower confidence limit must exceed: 0.67 for
            non-inferiority, say, or 1 for superiority. For lots the margins are 2/3 and 1.5 unless given.
        response_margin: The difference in seroresponse, vaccine minus control, that the lower confidence limit must
            exceed: -10% for non-inferiority, say, or 0% for superiority.
        min_ratio: The minimum point estimate of the GMT ratio, such as 0.8, if the protocol has one.
        visit: The visit on which the decision rests; by default every visit after the baseline.
        assays: The assays on which the decision rests; by default all.
        lots: The codes of the lots whose consistency is tested, in place of vaccine and control.
        lloq: The lower limit of quantitation: one number, or ASSAY=NUMBER for each. By default it is from the column
            ISLLOQ, or from titres such as <10.
        uloq: The upper limit of quantitation, given in the same way. By default it is from ISULOQ.
        threshold: A titre such as that of seroprotection, given in the same way. The share at or above it is shown.
        censoring: Which GMT ratio decides where titres are censored: half, with half the LLOQ substituted; model, from
            the censored-normal (Tobit) model; or both.
        above_uloq: Whether to cap a number above the ULOQ, or keep it.
        response: Whether a seroresponse is a rise from the baseline, or a titre at the threshold.
        fold: The fold rise that is a seroresponse.
        response_titre: The titre that is a seroresponse from a baseline below the LLOQ, if not fold times the LLOQ.
        fold_rise_from: What a baseline below the LLOQ counts as in a mean fold rise: half the LLOQ, or the lloq.
        ancova: Adjust the GMT ratio for the log baseline titre.
        covariates: Columns of numbers to adjust it for, such as age.
        factors: Columns of categories to adjust it for, such as country.
        adsl: ADaM's table of participants, if the arms, analysis set or covariates are there.
        arm: The column of the arm as randomised, if it is not arm, TRT01P or TRTP.
        population: The column that flags the analysis set, if it is not PPROTFL; or all.
        by: Columns whose values are subgroups.

    Returns:
        Each arm's GMT, fold rise and seroresponse by assay and visit, their ratios and differences, and the `decision`.

    Examples:
        >>> import casesplit as cs
        >>> analyze(cs.example("synthetic-titres.csv"), vaccine="New", margin=0.67, response_margin="-10%").decision
        'success'
    """
    settings = Settings(locals())
    samples = read_samples(table, adsl, settings)
    measures = Measures(samples, settings)
    if settings.decides and not samples.later_visits:
        remedy = "" if "visit" in samples.headings else f"name the column of each visit with {option('titres')}"
        raise InputError(f"no visit comes after the baseline, {quoted(samples.visits[-1])}", remedy, "baseline")
    if settings.lots and (vaccine is not None or control is not None):
        raise InputError(f"give either {option('lots')}, or the vaccine and control arms", field="lots")
    groups, note = _lots(samples, settings.lots) if settings.lots else _arms(samples, codes(vaccine), codes(control))
    if settings.decides and len(groups) == 1:
        raise InputError("a margin needs a control, and the analysis set has only one arm", field="control")
    undecided = "No margin is given, so no hypothesis is tested." if len(groups) > 1 and not settings.decides else ""
    notes = [note]
    if outside := int(sum((arm & ~samples.in_set).sum() for arm in groups.values())):
        notes.append(f"Left out: {counted(outside, 'participant')} outside the analysis set.")
    if not settings.lots:
        notes += map(text.sentence, text.reversed_margins(settings.margin, settings.response_margin))
    return Immunogenicity(measures, groups, list(filter(None, notes)), undecided)


def _arm_codes(samples: Samples) -> Coded:
    if "arm" not in samples.participants:
        raise InputError("there is no column of arms", f"name it with {option('arm')}, or give {option('adsl')}", "arm")
    arms = coded(samples.participants["arm"], "arm")
    rule = "each participant in the analysis set needs an arm"
    samples.participants["arm"].refuse(samples.in_set & arms.not_given & ~arms.among(["None"]), "arm", rule)
    if not samples.in_set.any():
        raise InputError(f"nobody is in the {samples.population.lower()}", field="population")
    return arms


def _arms(samples: Samples, vaccine: Sequence[str], control: Sequence[str]) -> tuple[dict[str, Bools], str]:
    """The vaccine arm's participants and any control arm's, by name; and a note of which is which."""
    arms = _arm_codes(samples)
    if not control and len(arms.labels) == 1 and arms.matching(vaccine or arms.labels):
        return {arms.labels[0]: ~arms.empty}, ""
    chosen = choose_arms(arms, samples.headings["arm"], samples.in_set, vaccine, control)
    return {" + ".join(arms.present(rows)): rows for rows in (chosen.vaccine, chosen.control)}, chosen.note


def _lots(samples: Samples, lots: Sequence[str]) -> tuple[dict[str, Bools], str]:
    """As `_arms`, for lots."""
    lot_column = coded(samples.participants["lot"], "lot") if "lot" in samples.participants else None
    # A column of lots beside that of arms is empty for the controls.
    arms = lot_column if lot_column and lot_column.matching(lots) else _arm_codes(samples)
    names = [name for lot in lots for name in arms.matching([lot])]
    if not 2 <= len(set(names)) == len(lots) <= MAX_LOTS:
        problem = f"lots is {quoted_list(lots)}, and the column of arms has {quoted_list(arms.labels)}"
        remedy = f"name from 2 to {MAX_LOTS} of them, each once, or name the column of lots with {option('arm')}"
        raise InputError(problem, remedy, "lots")
    others = int((samples.in_set & ~arms.among(names)).sum())
    note = f"Left out as given none of these lots: {counted(others, 'participant')}." if others else ""
    return {name: arms.among([name]) for name in names}, note

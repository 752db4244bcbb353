"""The wording of immunogenicity results: figures, footnotes, notes and methods."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from casesplit.core.arrays import Bools, Floats
from casesplit.core.errors import option
from casesplit.core.prose import capitalised, joined
from casesplit.core.rounding import ABSENT, counted, decimal, listing, number, stated, whole
from casesplit.immunogenicity.settings import SUBSTANTIAL_COUNT, SUBSTANTIAL_SHARE, Settings

if TYPE_CHECKING:  # a sample size needs no table reader
    from casesplit.immunogenicity.comparison import Measures, Statistics

CO_PRIMARY = "All comparisons must meet the criteria, so no adjustment for multiplicity is needed."


def titre(value: float) -> str:
    """One decimal from 10 upwards, two below that, and more only where a concentration would lose its figures."""
    if not 0.1 <= value < math.inf:
        return number(value, 2)
    return decimal(value, 1 if value >= 10 else 2)


def titre_with_limits(value: float, lower: float, upper: float) -> str:
    return titre(value) if math.isnan(lower) else f"{titre(value)} ({titre(lower)}, {titre(upper)})"


def _ratio(value: float) -> str:
    """A ratio below 1 has three decimals, so that a limit can be held against a margin of 0.67."""
    return decimal(value, 3) if 0.1 <= value < 1 else titre(value)


def ratio_with_limits(value: float, lower: float, upper: float) -> str:
    return ABSENT if math.isnan(lower) else f"{_ratio(value)} ({_ratio(lower)}, {_ratio(upper)})"


def sentence(clause: str) -> str:
    return f"{capitalised(clause)}."


def out_of(count: float, among: float) -> str:
    return f"{whole(count)}/{whole(among)}" if among else ABSENT


def claim(lots: bool, margin: float | None, response_margin: float | None) -> str:
    """The hypothesis that is tested. A margin of no difference, or beyond it, is one of superiority."""
    if lots:
        return "lot-to-lot consistency"
    kinds = {}
    if margin is not None:
        kinds["GMT"] = "superiority" if margin >= 1 else "non-inferiority"
    if response_margin is not None:
        kinds["seroresponse"] = "superiority" if response_margin >= 0 else "non-inferiority"
    if len(set(kinds.values())) == 1:
        return f"{next(iter(kinds.values()))} in {listing(list(kinds))}"
    return " with ".join(f"{kind} in {measure}" for measure, kind in kinds.items())


def reversed_margins(margin: float | None, response_margin: float | None) -> Iterator[str]:
    """A clause for each margin of superiority, since protocols often state non-inferiority as "1.5-fold" or "10%"."""
    if margin is not None and margin > 1:
        yield (
            f"a margin above 1 tests superiority; for non-inferiority within {number(margin)}-fold, give "
            f"{option('margin', f'1/{margin:g}')}"
        )
    if response_margin is not None and response_margin > 0:
        yield (
            "a seroresponse margin above 0% tests superiority; for non-inferiority, give "
            f"{option('response_margin', stated(-response_margin))}"
        )


def requirements(
    lots: bool, margin: float | None, response_margin: float | None, min_ratio: float | None, level: float
) -> str:
    """What a comparison needs, as a clause that follows "if"."""
    interval = f"{stated(level)} confidence interval"
    lower, needs = f"the lower limit of the {interval}", []
    if margin is not None and lots:
        needs.append(f"the {interval} of the GMT ratio lies within {number(margin, 3)} to {number(1 / margin, 3)}")
    elif margin is not None:
        needs.append(f"{lower} of the GMT ratio is above {number(margin, 3)}")
    if min_ratio is not None:
        needs.append(f"the estimated ratio is at least {number(min_ratio, 3)}")
    if response_margin is not None and lots:
        needs.append(f"the {interval} of the difference in seroresponse lies within ±{stated(abs(response_margin))}")
    elif response_margin is not None:
        lower = "that" if margin is not None and min_ratio is None else lower
        needs.append(f"{lower} of the difference in seroresponse is above {stated(response_margin)}")
    return listing(needs)


def criteria_text(settings: Settings) -> str:
    needs = requirements(
        bool(settings.lots), settings.margin, settings.response_margin, settings.min_ratio, settings.level
    )
    rule = f"The criteria are met if {needs}."
    if settings.margin is not None and settings.censoring == "both":
        rule += " Where the censored-normal model is fitted, its ratio must meet the same criterion."
    return rule


def one_comparison(row: Mapping[str, Any], settings: Settings) -> str:
    """The sentence that gives the figures, where there is just one comparison."""
    if math.isnan(row.get("ratio_lower", math.nan)):
        return ""
    interval = f"{stated(settings.level)} CI {_ratio(row['ratio_lower'])} to {_ratio(row['ratio_upper'])}"
    return (
        f"At {row['visit']}, the GMT is {titre(row['vaccine_gmt'])} against {titre(row['control_gmt'])}, and the "
        f"{'adjusted ' if settings.adjusted else ''}ratio is {_ratio(row['ratio'])} ({interval})."
    )


def ratio_method(settings: Settings) -> str:
    terms = [*(["the log baseline titre"] if settings.ancova else []), *settings.covariates, *settings.factors]
    if settings.censoring == "model":
        method = "the censored-normal (Tobit) model where any titre is censored, and otherwise from least squares"
    else:
        method = "ANCOVA of the log titres" if terms else "a two-sample t interval on the log titres"
    if terms:
        method += f", adjusted for {listing(terms)}{', among those with both samples' if settings.ancova else ''}"
    if settings.censoring == "both":
        substantial = f"over {SUBSTANTIAL_COUNT} titres in an arm (or over {stated(SUBSTANTIAL_SHARE)} of them)"
        method += f", and also from a censored-normal (Tobit) model where {substantial} are censored"
    return f"GMT ratios are from {method}. Differences in seroresponse have Miettinen-Nurminen intervals."


def _by_assay(assays: Sequence[str], values: Sequence[str]) -> str:
    """A value that every assay has, or each value with its assays. An empty one is left out."""
    if len(set(values)) == 1:
        return values[0]
    sharing: dict[str, list[str]] = {}
    for assay, value in zip(assays, values, strict=True):
        if value:
            sharing.setdefault(value, []).append(assay)
    return "; ".join(f"{value} for {listing(names)}" for value, names in sharing.items())


def _stated(assays: Sequence[str], titres: Floats) -> str:
    return _by_assay(assays, ["" if math.isnan(value) else f"{value:g}" for value in titres])


def _limits_met(measures: "Measures", beyond: Bools) -> str:
    samples = measures.samples
    limits = (np.unique(titres[marked]) for titres, marked in zip(samples.titre, beyond, strict=True))
    return _by_assay(samples.assays, [listing([f"{value:g}" for value in each], 3) for each in limits])


def definitions(measures: "Measures") -> str:
    """The handling of titres beyond the limits, and the definition of a response."""
    samples, settings = measures.samples, measures.settings
    limits = "No titre is marked as below an LLOQ."
    if samples.below.any():
        limits = f"A titre below the LLOQ ({_limits_met(measures, samples.below)}) is set to half the LLOQ."
        if settings.fold_rise_from == "lloq":
            limits += " In a fold rise such a baseline counts as the LLOQ, unless both titres are below it."
    if samples.above.any():
        limits += f" A titre above the ULOQ ({_limits_met(measures, samples.above)}) is set to the ULOQ"
        limits += ", unless its value is reported." if settings.above_uloq == "keep" else "."
    response = ""
    thresholds = _stated(samples.assays, measures.thresholds)
    if settings.response == "threshold":
        response = f"Seroresponse is a titre at or above the threshold ({thresholds})."
    elif samples.baseline is not None:
        response = f"Seroresponse is at least a {settings.fold:g}-fold rise from {samples.visits[samples.baseline]}"
        targets = settings.response_titre.for_each(samples.assays)
        titres = [f"{settings.fold:g} times the LLOQ" if math.isnan(value) else f"{value:g}" for value in targets]
        response += f" or, if that titre is below the LLOQ, a titre of at least {_by_assay(samples.assays, titres)}."
    if thresholds and settings.response != "threshold":
        response += f" Seroprotection is a titre at or above the threshold ({thresholds})."
    return joined(limits, response.strip())


def cautions(measures: "Measures", statistics: "Statistics") -> Iterator[str]:
    """What the reader might not expect of the decision."""
    samples, settings = measures.samples, measures.settings
    if settings.decides and not settings.visits and len(samples.later_visits) > 1:
        yield f"The criteria apply at every visit after the baseline. Name the primary visit with {option('visit')}."
    if samples.baseline is None and settings.baseline is None and len(samples.visits) > 1:
        yield f"No visit is taken as the baseline. If one is, name it with {option('baseline')}."
    lowest = np.fmin.reduce(samples.titre, axis=(1, 2))
    piled = ((samples.titre == lowest[:, None, None]).sum(axis=(1, 2)) > 1) & ~samples.below.any(axis=(1, 2))
    piled &= np.isnan(settings.lloq.for_each(samples.assays))
    if piled.any() and "lloq" not in samples.headings:
        yield (
            f"Several titres share the lowest value ({_stated(samples.assays, np.where(piled, lowest, np.nan))}). If "
            f"it stands for those below an LLOQ, give that with {option('lloq')}, since seroresponse depends on it."
        )
    if "modelled" not in statistics:
        return
    if unknown := (statistics["modelled"] & np.isnan(statistics["model_ratio_lower"])).sum():
        yield f"In {counted(unknown, 'comparison')}, too few titres are quantifiable for the censored-normal model."


def methods(measures: "Measures", *, compares: bool) -> list[str]:
    settings = measures.settings
    paragraphs = [
        "Geometric mean titres (GMT) and geometric mean fold rises (GMFR) have t intervals on the log scale, and "
        "proportions have Clopper-Pearson intervals. A fold rise needs both samples, and no missing titre is imputed. "
        + definitions(measures)
    ]
    if compares:
        paragraphs.append(ratio_method(settings))
    if compares and settings.censoring == "both":
        paragraphs[-1] += (
            " Substituting for censored titres pulls a ratio towards 1, so that model is fitted by maximum "
            "likelihood, with normal log titres of a common variance that are censored at the limits, and between the "
            "steps of any dilution series."
        )
    if settings.decides:
        paragraphs.append(f"{criteria_text(settings)} {CO_PRIMARY}")
    return paragraphs

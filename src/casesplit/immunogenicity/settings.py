"""The options of `immunogenicity.analyze`, checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from casesplit.core import checks, percent
from casesplit.core.arrays import Floats
from casesplit.core.defaults import DEFAULT_LEVEL
from casesplit.core.errors import InputError, choice, option, quoted, quoted_list
from casesplit.core.options import codes
from casesplit.data.codes import canonical

# The first of each is the default.
CENSORING = ("both", "half", "model")
RESPONSES = ("rise", "threshold")
FOLD_RISE_FROM = ("half", "lloq")
ABOVE_ULOQ = ("cap", "keep")
DEFAULT_FOLD = 4
LOT_MARGIN = 2 / 3  # with its inverse, 1.5
# Censoring is substantial beyond this share of an arm or, since a large trial feels a smaller bias, this many titres.
# With less, substitution keeps its type I error (bench/censoring.py).
SUBSTANTIAL_SHARE, SUBSTANTIAL_COUNT = 0.02, 5
_EVERY_ASSAY = ""


def position_of(keyword: str, label: str, labels: Sequence[str], what: str) -> int:
    """The position of the assay or visit that the option `keyword` names, however it is spelled."""
    spellings = list(map(canonical, labels))
    if canonical(label) not in spellings:
        problem = f"{option(keyword)} names {quoted(label)}, and there is no such {what}"
        raise InputError(problem, f"the table has {quoted_list(labels, 30)}", keyword)
    return spellings.index(canonical(label))


class PerAssay:
    """An option that gives a titre for every assay, for each as ASSAY=TITRE, or both."""

    def __init__(self, keyword: str, given: Any) -> None:
        if isinstance(given, Mapping):
            given = [f"{assay}={titre}" for assay, titre in given.items()]
        self.keyword = keyword
        self.titres: dict[str, float] = {}
        for text in codes(given):
            assay, _, titre = (part.strip() for part in text.rpartition("="))
            if assay in self.titres:
                problem = f"{keyword} is given twice for {quoted(assay) if assay else 'every assay'}"
                raise InputError(problem, "give one number, or ASSAY=NUMBER for each assay", keyword)
            self.titres[assay] = checks.amount(keyword, titre.removeprefix("1:"))

    def __bool__(self) -> bool:
        return bool(self.titres)

    def for_each(self, assays: Sequence[str]) -> Floats:
        """Each assay's titre, or NaN where none is given."""
        values = np.full(len(assays), self.titres.get(_EVERY_ASSAY, np.nan))
        for assay, titre in self.titres.items():
            if assay != _EVERY_ASSAY:
                values[position_of(self.keyword, assay, assays, "assay")] = titre
        return values


def ratio_margin(given: Any, *, lots: bool) -> float:
    """The margin of a GMT ratio. For lots it is the lower one, whichever of the two was given."""
    if str(given).strip().endswith("%"):
        remedy = f"for seroresponse, give {option('response_margin', given)}"
        raise InputError(f"{option('margin')} is for the GMT ratio, such as 0.67", remedy, "margin")
    margin = checks.amount("margin", given)
    if lots and margin == 1:
        raise InputError("margin is 1", "lots need room to differ, such as 2/3 or 1.5", "margin")
    return min(margin, 1 / margin) if lots else margin


class Settings:
    """The keywords of `analyze`, checked. One that is absent or None takes its default.

    Unless the margins are `tested`, as they are not at an interim data cut, they are left out.
    """

    def __init__(self, options: Mapping[str, Any], *, tested: bool = True) -> None:
        given = {key: value for key, value in options.items() if value is not None}

        def chosen(key: str, choices: Sequence[str]) -> str:
            return choice(key, given.get(key, choices[0]), choices)

        self.arm: str | None = given.get("arm")
        self.population: str | None = given.get("population")
        self.lots, self.by = codes(given.get("lots")), codes(given.get("by"))
        self.titres = codes(given.get("titres"))
        self.baseline = str(given["baseline"]) if "baseline" in given else None
        self.visits, self.assays = codes(given.get("visit")), codes(given.get("assays"))
        self.level = percent.probability("level", given.get("level", DEFAULT_LEVEL))

        self.lloq, self.uloq = PerAssay("lloq", given.get("lloq")), PerAssay("uloq", given.get("uloq"))
        self.above_uloq, self.censoring = chosen("above_uloq", ABOVE_ULOQ), chosen("censoring", CENSORING)
        self.response, self.fold_rise_from = chosen("response", RESPONSES), chosen("fold_rise_from", FOLD_RISE_FROM)
        self.response_titre = PerAssay("response_titre", given.get("response_titre"))
        self.threshold = PerAssay("threshold", given.get("threshold"))
        self.fold = checks.amount("fold", given.get("fold", DEFAULT_FOLD))
        if self.fold <= 1:
            raise InputError(f"fold is {self.fold:g}", "a rise must be more than 1-fold", "fold")

        self.ancova = bool(given.get("ancova"))
        self.covariates, self.factors = codes(given.get("covariates")), codes(given.get("factors"))
        self.adjusted = bool(self.ancova or self.covariates or self.factors)

        if self.lots and "response_margin" not in given:
            given.setdefault("margin", LOT_MARGIN)
        margins = given if tested else {}
        self.margin = ratio_margin(margins["margin"], lots=bool(self.lots)) if "margin" in margins else None
        self.response_margin = response_margin(margins["response_margin"]) if "response_margin" in margins else None
        self.min_ratio = checks.amount("min_ratio", margins["min_ratio"]) if "min_ratio" in margins else None
        self.decides = self.margin is not None or self.response_margin is not None
        if self.min_ratio is not None and (self.margin is None or self.lots):
            problem = f"{option('min_ratio')} goes with {option('margin')}, for a vaccine against a control"
            raise InputError(problem, field="min_ratio")


def response_margin(given: Any) -> float:
    """The margin of a difference in response, as a fraction."""
    margin = percent.fraction("response_margin", given)
    if not -1 < margin < 1:
        raise InputError(f"response_margin is {given}", "it must lie between -100% and 100%", "response_margin")
    return margin

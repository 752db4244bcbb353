"""From one answer in a diary to its grade: a word, a grade's number, a temperature or a diameter."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from casesplit.core.errors import InputError, choice, option, quoted
from casesplit.core.rounding import listing

CutOffs: TypeAlias = Sequence[float | str]

GRADES = (1, 2, 3, 4)
UNGRADED = 0.5  # a "yes" with no grade ranks above none and below mild
NO_UNIT = -1.0  # a diameter that cannot be graded

# Where each grade begins. A value between two printed bands, such as 38.45 °C or 5.05 cm, takes the higher grade.
_FEVER: dict[str, CutOffs] = {"°C": (38.0, ">38.4", ">38.9", ">40"), "°F": (100.4, ">101.1", ">102", ">104")}
SCALES: dict[str, tuple[str, dict[str, CutOffs]]] = {
    "fda": ("FDA's toxicity grading scale of 2007", {**_FEVER, "mm": (25, ">50", ">100")}),
    "pfizer": ("the scale of Pfizer's protocol C4591001", {**_FEVER, "mm": (">20", ">50", ">100")}),
}
UNITS = {
    **dict.fromkeys(("c", "celsius", "degc"), "°C"),
    **dict.fromkeys(("f", "fahrenheit", "degf"), "°F"),
    **dict.fromkeys(("inch", "inches"), "inches"),
    "mm": "mm",
    "cm": "cm",
}
_POSSIBLE = {"°C": (30, 45), "°F": (86, 113), "mm": (0, 600), "cm": (0, 60), "inches": (0, 24)}
_MILLIMETRES = {"cm": 10, "inches": 25.4}
_KEYWORDS = {"°C": "fever_c", "°F": "fever_f", "mm": "diameter_mm"}
_NO_ANSWER = {"", "na", "n/a", "nan", "<na>", "null", ".", "-", "nd", "not done", "unknown", "unk", "u", "missing"}
_GRADE_OF_WORD = {
    **dict.fromkeys(("0", "none", "no", "n", "absent", "false"), 0.0),
    **dict.fromkeys(("yes", "y", "present", "true"), UNGRADED),
    **dict.fromkeys(("1", "mild"), 1.0),
    **dict.fromkeys(("2", "moderate"), 2.0),
    **dict.fromkeys(("3", "severe"), 3.0),
    **dict.fromkeys(("4", "life", "threatening"), 4.0),
}
_NUMBER = re.compile(rf"(-?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?)\s*[°º]?\s*({'|'.join(UNITS)})?")
_CUT_OFF = re.compile(r"(>=?|≥)?\s*(\d+(?:\.\d+)?)")


class CutOff(NamedTuple):
    """Where a grade begins: at `value`, or just above it."""

    value: float
    above: bool

    def __str__(self) -> str:
        return f"{'>' if self.above else '≥'}{self.value:g}"


def _cut_offs(unit: str, given: CutOffs) -> list[CutOff]:
    keyword, (least, most) = _KEYWORDS[unit], _POSSIBLE[unit]
    texts = re.split(r"[,;\s]+", given.strip()) if isinstance(given, str) else list(map(str, given))
    matches = [_CUT_OFF.fullmatch(text.strip()) for text in texts]
    cuts = [CutOff(float(match[2]), match[1] == ">") for match in matches if match]
    rising = all(lower < upper for lower, upper in pairwise([CutOff(least, False), *cuts, CutOff(most, True)]))
    if not (all(matches) and rising and len(cuts) in (3, 4)):
        remedy = f"give the lowest value of each of 3 or 4 grades, rising, in {unit}; >50 means just above 50"
        raise InputError(f"{option(keyword)} is {quoted(', '.join(texts))}", remedy, keyword)
    return cuts


@dataclass(frozen=True)
class Scale:
    """The cut-offs for °C, °F and mm, and whose they are."""

    cut_offs: Mapping[str, Sequence[CutOff]]
    sources: Mapping[str, str]

    @classmethod
    def of(cls, name: str, fever_c: CutOffs | None, fever_f: CutOffs | None, diameter_mm: CutOffs | None) -> "Scale":
        """A standard scale, with the trial's own cut-offs in place of any of its parts."""
        source, standard = SCALES[choice("scale", name, SCALES)]
        given = {"°C": fever_c, "°F": fever_f, "mm": diameter_mm}
        custom = {
            unit: _cut_offs(unit, cuts if isinstance(cuts, Sequence) else [cuts])
            for unit, cuts in given.items()
            if cuts
        }
        # A trial's cut-offs for fever hold in both units, or the thermometer would choose the scale.
        if "°C" in custom:
            custom.setdefault("°F", [CutOff(round(value * 1.8 + 32, 6), above) for value, above in custom["°C"]])
        elif "°F" in custom:
            custom["°C"] = [CutOff(round((value - 32) / 1.8, 6), above) for value, above in custom["°F"]]
        cut_offs = {unit: custom.get(unit) or _cut_offs(unit, cuts) for unit, cuts in standard.items()}
        return cls(cut_offs, {unit: "the trial's own scale" if unit in custom else source for unit in standard})

    def grade(self, value: float, unit: str) -> float:
        """The grade of a measurement, in the unit in which it was taken."""
        least, most = _POSSIBLE[unit]
        if not least <= value <= most:
            raise InputError(f"that is impossible in {unit}, where it must lie between {least} and {most}")
        if unit in _MILLIMETRES:
            value, unit = value * _MILLIMETRES[unit], "mm"
        value = round(value, 6)  # a spreadsheet may hold 38.4 as 38.400000000000006
        return sum(value > cut.value if cut.above else value >= cut.value for cut in self.cut_offs[unit])

    def describe(self, measure: str) -> str:
        """A sentence on how a "temperature" or a "diameter" is graded."""
        units = ["°C", "°F"] if measure == "temperature" else ["mm"]
        starts = ", or at ".join(f"{listing(self.cut_offs[unit])} {unit}" for unit in units)
        return f"{measure.capitalize()}s are graded by {self.sources[units[0]]}: the grades begin at {starts}."


def grade_of(answer: str, asks: str, unit: str, scale: Scale) -> tuple[float, str]:
    """An answer's grade, or NaN for no answer; and "temperature" or "diameter" if it was one, or else "".

    `asks` says what a bare number is: an "occurrence", a "grade", a "temperature", a "diameter", or for "fever" either
    a grade or a temperature. "None" is a grade here, although other tables use it for an empty cell.
    """
    text = " ".join(answer.casefold().split())
    if text in _NO_ANSWER:
        return math.nan, ""
    if not (number := _NUMBER.fullmatch(text)):
        words = set(re.split(r"\b[\s:=()_-]+", text)) - {"", "grade", "potentially"}  # as in "Grade 2 (moderate)"
        grades = {_GRADE_OF_WORD.get(word) for word in words}
        if len(grades) == 1 and (grade := grades.pop()) is not None:
            return grade, ""
    else:
        value, unit = float(number[1].replace(",", ".")), UNITS.get(number[2], unit)
        if not unit and (asks == "temperature" or (asks == "fever" and value > max(GRADES))):
            unit = "°C" if value < _POSSIBLE["°F"][0] else "°F"  # no temperature is possible in both
        if unit:
            return scale.grade(value, unit), "temperature" if unit.startswith("°") else "diameter"
        if asks == "diameter":
            return (NO_UNIT if value else 0.0), ""
        if asks == "occurrence" and value in (0, 1):
            return value * UNGRADED, ""
        if asks != "occurrence" and value in (0, *GRADES):
            return value, ""
    if asks in ("temperature", "diameter"):
        raise InputError(f"a {asks} must be a number")
    if asks == "occurrence":
        raise InputError("it must be yes or no")
    raise InputError(
        "it must be a grade from 0 to 4, or none, mild, moderate, severe or life-threatening. A diameter needs its "
        "unit in its name, as in redness_mm"
    )

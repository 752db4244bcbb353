"""How wide a text is on a page, from the font's own widths."""

import json
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from casesplit.charts.fonts import SANS, installed

_MEASURE = b"""#let given = json(bytes(sys.inputs.given))
#set text(font: given.fonts, size: 1pt)
#let widths(letter) = ("regular", "bold").map(weight => measure(text(weight: weight, letter)).width.pt())
#context [#metadata(given.letters.map(widths)) <widths>]"""
# With no font of Arial's widths installed, the PDF is set in typst's serif font. Word's Arial is this much wider.
_ARIAL_OVER_SERIF = 1.2
_EMS: dict[str, tuple[float, float]] = {}


def learn(letters: Iterable[str]) -> None:
    """Measure many characters in one go, which is far quicker than one at a time."""
    import typst

    if not (new := sorted(set(letters) - _EMS.keys())):
        return
    given = {"given": json.dumps({"fonts": SANS, "letters": new})}
    found = typst.query(_MEASURE, "<widths>", field="value", one=True, font_paths=installed(), sys_inputs=given)
    scale = 1 if set(SANS) & set(installed().families()) else _ARIAL_OVER_SERIF
    for letter, (regular, bold) in zip(new, json.loads(found), strict=True):
        # A reader's font may have an ideograph that ours lack.
        least = unicodedata.east_asian_width(letter) in "WF"
        _EMS[letter] = max(regular * scale, least), max(bold * scale, least)


@lru_cache(maxsize=100_000)
def ems(text: str, bold: bool) -> float:
    """The width at a size of one point."""
    if not _EMS.keys() >= set(text):
        learn({*text, *map(chr, range(32, 127))})
    return sum(_EMS[letter][bold] for letter in text)

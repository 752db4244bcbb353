"""The fonts of this computer, and the characters that none of them has."""

import re
import warnings
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from casesplit.core.rounding import listing

if TYPE_CHECKING:
    import typst

# These share Arial's widths, so a table measured in one fits in any.
SANS = ("Liberation Sans", "Arial", "Helvetica", "Arimo")
# The fonts built into the chart and PDF libraries have all others: Latin, Greek, Cyrillic and a few signs.
_UNCOMMON = re.compile(
    "[^\x00-\u017f\u0391-\u03a1\u03a3-\u03c9\u0400-\u045f\u2013\u2014\u2018\u2019\u201c\u201d\u2212…€∞≤≥]"
)
_NAMED_AT_MOST = 12


class MissingFontWarning(UserWarning):
    """Some of the user's text has no font on this computer."""


@cache
def installed(*, built_in: bool = True) -> "typst.Fonts":
    """`built_in` adds those of the PDF library, which a PNG cannot use."""
    import typst

    return typst.Fonts(include_embedded_fonts=built_in)


def missing_characters(text: str, *, built_in: bool = True) -> list[str]:
    return [letter for letter in sorted(set(_UNCOMMON.findall(text))) if not _can_draw(letter, built_in)]


@cache
def _can_draw(letter: str, built_in: bool) -> bool:
    """An archival PDF may not hold the box that stands for a missing character, so typst refuses to write one."""
    import typst

    if not (fonts := installed(built_in=built_in)).families():
        return False
    # Any installed family will do to start from, since typst then tries the others.
    source, given = b"#text(font: sys.inputs.font, sys.inputs.letter)", {"font": fonts.families()[0], "letter": letter}
    try:
        typst.compile(source, font_paths=fonts, sys_inputs=given, pdf_standards="a-2b", timestamp=0)
    except typst.TypstError:
        return False
    return True


def spelled_out(text: str, missing: Sequence[str]) -> str:
    """Each missing character as its code, the way R shows one.

    >>> spelled_out("a中", ["中"])
    'a<U+4E2D>'
    """
    return text.translate({ord(letter): f"<U+{ord(letter):04X}>" for letter in missing})


def report_missing(missing: Sequence[str]) -> str:
    """Warn of them, and give the warning's words."""
    named = [f"U+{ord(letter):04X}" for letter in missing[:_NAMED_AT_MOST]]
    more = [f"{len(missing) - len(named):,} more"] * (len(missing) > len(named))
    said = (
        f"No installed font has {listing([*named, *more])}. PDF files and pictures show the code in place of each such "
        "character; to have it drawn, install a font that has it, such as one of the Noto family."
    )
    warnings.warn(said, MissingFontWarning, stacklevel=2)
    return said

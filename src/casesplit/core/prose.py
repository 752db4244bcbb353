"""Putting generated sentences together. Numbers and lists take their wording from `rounding`."""

from collections.abc import Sequence

from casesplit.core.rounding import listing


def joined(*sentences: str | None) -> str:
    """The sentences that are not empty, as one paragraph."""
    return " ".join(filter(None, sentences))


def capitalised(text: str) -> str:
    """With a capital first letter. Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def as_heading(label: str) -> str:
    """A user's label with a capital, unless its first word has capitals of its own.

    >>> as_heading("severe COVID-19"), as_heading("mRNA arm")
    ('Severe COVID-19', 'mRNA arm')
    """
    return capitalised(label) if label.partition(" ")[0].islower() else label


def analyses_numbered(indices: Sequence[int], most: int = 10) -> str:
    """Analyses by their numbers, from indices that count from 0. Beyond `most` of them, the rest are only counted.

    >>> analyses_numbered([0]), analyses_numbered([0, 1])
    ('analysis 1', 'analyses 1 and 2')
    """
    numbers = [f"{index + 1:,}" for index in indices]
    return f"{'analysis' if len(numbers) == 1 else 'analyses'} {listing(numbers, most)}"

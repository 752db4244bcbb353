"""The one error that bad input raises, and how each interface words its way out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias


class InputError(ValueError):
    """Input that cannot be used. The message names the thing, its value and the way out.

    Attributes:
        problem: What is wrong.
        remedy: The way out, or "" where the problem says it.
        field: The keyword, or the plan's dotted key, that is at fault; None where it is not any one.
        parts: Each mistake, where several are refused together; else just this one.
    """

    def __init__(self, problem: str, remedy: str = "", field: str | None = None) -> None:
        super().__init__(problem, remedy, field)
        self.problem, self.remedy, self.field = problem, remedy, field
        self._parts: tuple[InputError, ...] = ()

    def __str__(self) -> str:
        return f"{self.problem}; {self.remedy}" if self.remedy else self.problem

    @property
    def parts(self) -> tuple["InputError", ...]:
        return self._parts or (self,)

    @classmethod
    def together(cls, errors: Sequence["InputError"], heading: str) -> "InputError":
        """Several mistakes as one refusal, a line each under `heading`."""
        if len(errors) == 1:
            return errors[0]
        whole = cls("\n".join([heading, *(f"- {error}" for error in errors)]))
        whole._parts = tuple(part for error in errors for part in error.parts)
        return whole

    def within(self, name: str) -> "InputError":
        """The same error, with the file or endpoint that it belongs to in front."""
        placed = InputError(f"{name}: {self.problem}", self.remedy, self.field)
        placed._parts = self._parts
        return placed


# Words a keyword and, unless it is None, its value.
Vocabulary: TypeAlias = Callable[[str, object], str]
# The keywords that belong to a table's Source, not to the function that reads it.
READING_KEYWORDS = ("columns", "ignore", "confirm", "sheet", "decimal", "dates", "encoding")


def _in_python(keyword: str, value: object) -> str:
    if keyword in READING_KEYWORDS:
        return f"Source({keyword}={'...' if value is None else repr(value)})"
    return f"{keyword}=" if value is None else f"{keyword}={value!r}"


_VOCABULARY: ContextVar[Vocabulary] = ContextVar("vocabulary", default=_in_python)


def option(keyword: str, value: object = None) -> str:
    """An option as the user would give it, in the terms of the interface that they are using.

    >>> option("cut_at_case", 50), option("ongoing", True), option("columns", {"id": "HEADING"})
    ('cut_at_case=50', 'ongoing=True', "Source(columns={'id': 'HEADING'})")
    """
    return _VOCABULARY.get()(keyword, dict(value) if isinstance(value, Mapping) else value)


def typed_values(value: object) -> Sequence[object]:
    """The values that follow an option's name when it is typed: none for a flag, else one or several."""
    if value is None or value is True:
        return []
    return value if isinstance(value, list | tuple) else [value]


def vocabulary() -> Vocabulary:
    """How options are worded at present."""
    return _VOCABULARY.get()


@contextmanager
def worded_by(vocabulary: Vocabulary) -> Iterator[None]:
    """Within this, `option` words each option by that interface's vocabulary."""
    token = _VOCABULARY.set(vocabulary)
    try:
        yield
    finally:
        _VOCABULARY.reset(token)


def quoted(value: object, longest: int = 60) -> str:
    """Users' text for a message: shortened, with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= longest else text[:longest] + "...")


def quoted_list(values: Sequence[str], most: int = 8) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return (", ".join(map(quoted, values[:most])) or "none") + more


def suggestion(given: str, valid: Iterable[str]) -> str:
    """The nearest valid name to a typo, or else all of them."""
    from difflib import get_close_matches

    names = list(valid)
    nearest = get_close_matches(given[:100].lower(), names, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"use one of {', '.join(names)}"


def choice(name: str, given: str, valid: Iterable[str]) -> str:
    """The valid name that `given` spells, in any letter case and with - or _."""
    names = {option.replace("_", "-"): option for option in valid}
    key = str(given).strip().lower().replace("_", "-")
    if key not in names:
        raise InputError(f"{name} is {quoted(given)}", suggestion(key, names.values()), name)
    return names[key]

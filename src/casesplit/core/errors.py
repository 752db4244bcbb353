"""The one error that bad input raises."""

from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Input that cannot be used. The message names the thing, its value and the way out."""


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
        raise InputError(f"{name} is {quoted(given)}; {suggestion(key, names.values())}")
    return names[key]

"""Numbers as people write them: decimal points or commas, and thousands separators."""

from collections.abc import Mapping

import polars as pl

MARKS = {"point": ".", "comma": ","}
_OTHER = {".": ",", ",": "."}
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_VOTERS = 10_000  # any later number with the other mark is refused when it is read
# 2,214 and 2.214 read either way.
AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _valid(decimal: str) -> str:
    groups = f"[{_OTHER[decimal]}{_SPACERS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{groups}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    return rf"^[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?$"


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Null where the text is not a number written with that decimal mark."""
    if decimal == "." and (quick := text.cast(pl.Float64, strict=False)).null_count() == text.null_count():
        return quick
    text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-", literal=True)
    digits = text.str.replace_all(f"[{_OTHER[decimal]}{_SPACERS}]", "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~text.str.contains(_valid(decimal)).fill_null(True), None)


def decimal_mark(columns: Mapping[str, list[pl.Series]], separator: str | None) -> str | None:
    """The decimal mark of a table's numeric columns, given by kind; None where it matters and is unknown."""
    marked = {
        kind: pl.concat([series.filter(series.str.contains("[.,]")) for series in group])
        for kind, group in columns.items()
    }
    every = pl.concat(marked.values())
    if every.is_empty():
        return "."
    ambiguous = every.str.contains(AMBIGUOUS)
    clear = every.filter(~ambiguous).head(_VOTERS)
    votes = {mark: int(clear.str.contains(_valid(mark)).sum()) for mark in _OTHER}
    if separator is None:  # a workbook's true numbers arrive with a point, and no trailing 0
        measured = [series for kind, series in marked.items() if kind != "people"]
        votes["."] += sum(int(series.str.contains(r"^[+-]?\d{1,3}\.\d\d[1-9]$").sum()) for series in measured)
    if any(votes.values()):
        return max(votes, key=lambda mark: votes[mark])
    if not ambiguous.any():
        return "."

    def has(kind: str, mark: str) -> bool:
        return kind in marked and marked[kind].str.contains(mark, literal=True).any()

    for mark in ",.":
        if has("people", mark):
            return _OTHER[mark]
    if separator in (",", None) or (separator != ";" and has("count", ",")):
        return "."
    # Where every measure has the mark, the two readings differ only in their unit.
    measures = sum(series.count() for series in columns.get("number", []))
    for mark in _OTHER:
        if measures == len(every) == len(marked.get("number", [])) and not has("number", _OTHER[mark]):
            return mark if separator == ";" else "."
    # A bare 1234 shows that this file does not group thousands.
    if any(series.str.contains(r"^\d{4,}$").any() for series in columns.get("number", [])):
        return "," if has("number", ",") else "."
    return None

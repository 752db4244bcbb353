"""Options that mean the same in every command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from cyclopts import Parameter

from casesplit.core.errors import InputError, quoted
from casesplit.data.source import Source

# Kept as text for the library to read, so that 60% and 0.6 are checked in one place.
Percent: TypeAlias = Annotated[str, Parameter(metavar="PERCENT")]
Percents: TypeAlias = Annotated[
    tuple[str, ...], Parameter(consume_multiple=True, metavar="PERCENT", show_default=False)
]
Pair: TypeAlias = Annotated[tuple[float, float] | None, Parameter(metavar="VACCINE CONTROL")]


@Parameter(name="*", group="Analysis")
@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    prior: str = "pessimistic"
    "A name, or a call in quotes such as 'beta(0.7, 1)'; `casesplit prior --help` lists them."
    method: str = "exact"
    "The confidence method: exact, mid-p, score, wald, katz or odds-mid-p."
    level: Percent = "95%"
    "The level of the intervals."
    null: Percent = "30%"
    "The VE that the trial must rule out."
    thresholds: Percents = ()
    "Further VEs to give the chance of exceeding, such as 50% 70%."
    min_estimate: Percent = "50%"
    "The two-part rule's least estimate."
    min_lower: Percent = "30%"
    "What the two-part rule's lower confidence limit must exceed."

    def keywords(self) -> dict[str, Any]:
        return dict(vars(self))


@Parameter(name="*", group="Reading a table")
@dataclass(frozen=True, kw_only=True)
class Reading:
    column: Annotated[
        tuple[str, ...], Parameter(consume_multiple=True, metavar="NAME=HEADING", show_default=False)
    ] = ()
    "The file's own heading for a column, such as vaccine_cases=tpos."
    sheet: str | None = None
    "The sheet of a workbook."
    decimal: str | None = None
    "The decimal mark, point or comma, where the numbers leave it open."
    dates: str | None = None
    "day-first or month-first, where the dates leave it open."
    encoding: str | None = None
    "The text's encoding, such as windows-1252, where it is not detected."

    def source(self, path: Path) -> Source:
        columns = {}
        for mapping in self.column:
            name, _, heading = mapping.partition("=")
            if not heading.strip():
                raise InputError(f"--column is {quoted(mapping)}; write NAME=HEADING, such as vaccine_cases=tpos")
            columns[name.strip().replace("-", "_")] = heading.strip()
        return Source(path, columns, self.sheet, self.decimal, self.dates, encoding=self.encoding)


def named_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file by its short name, or by its whole path where short names would clash."""
    short = len({path.stem for path in paths}) == len(paths)
    named = {path.stem if short else str(path): path for path in paths}
    if len(named) < len(paths):
        raise InputError("a file is given twice")
    return named


DEFAULT_ANALYSIS = AnalysisOptions()
DEFAULT_READING = Reading()

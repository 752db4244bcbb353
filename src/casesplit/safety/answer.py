"""A result that is a few numbers and a sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from casesplit.core.result import Result
from casesplit.core.table import Column, Table


@dataclass(frozen=True, eq=False, repr=False)
class Answer(Result):
    """A subclass's dataclass fields are its JSON, and its one row."""

    shown: ClassVar[Sequence[Column]]

    @property
    def unblinded(self) -> bool:
        return False

    def fields(self) -> Mapping[str, Any]:
        return vars(self)

    def rows(self) -> Table:
        return Table(self.title, {key: [value] for key, value in self.fields().items()}, self.shown)

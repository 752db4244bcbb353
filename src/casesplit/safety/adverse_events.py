"""A table of counts of adverse events, as `event_tables` takes it."""

from types import SimpleNamespace
from typing import Any

from casesplit.data.events import read_events
from casesplit.data.source import TableLike


def events(table: TableLike, *, participants: Any = None) -> SimpleNamespace:
    read = read_events(table, participants)
    return SimpleNamespace(labels=read.labels, split=read.split, file_notes=read.notes, columns=lambda: read.columns)

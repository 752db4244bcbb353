"""Rare events, comparisons of adverse events, and harm bounds."""

from casesplit.safety.adverse_events import events
from casesplit.safety.harm_bound import harm
from casesplit.safety.increase import power
from casesplit.safety.rare import detect, limit

__all__ = ["detect", "events", "harm", "limit", "power"]

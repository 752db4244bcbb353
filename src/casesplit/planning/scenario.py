"""The calendar keys of a plan: who enrols when, and how fast cases come."""

from casesplit.planning.schema import Section


class Scenario(Section):
    """`Plan` inherits these keys."""

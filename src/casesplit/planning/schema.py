"""Moved to `casesplit.sequential.schema`."""

from casesplit.sequential.schema import Count, Number, PriorSpec, Probability, Section, Ve

__all__ = ["Count", "Number", "PriorSpec", "Probability", "Section", "Ve"]

"""What a whole trial's design is shown with."""

from casesplit.core.result import Result
from casesplit.trial.design import TrialDesign


def with_sizing(design: TrialDesign) -> Result:
    return design

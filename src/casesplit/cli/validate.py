"""casesplit validate"""

import casesplit as cs
from casesplit.cli.output import TERMINAL, Output


def validate(*, output: Output = TERMINAL) -> int:
    result = cs.validate()
    output.deliver(result)
    return 0 if result.passed else 1

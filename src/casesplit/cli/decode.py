"""casesplit decode"""

from typing import Any

import casesplit as cs
from casesplit.cli.options import options_of
from casesplit.cli.output import TERMINAL, Output


@options_of(cs.decode)
def decode(*, output: Output = TERMINAL, **options: Any) -> None:
    output.deliver(cs.decode(**options))

"""casesplit run"""

from pathlib import Path
from typing import Any

import casesplit as cs
from casesplit.cli.options import options_of
from casesplit.cli.output import Output, font_warnings


@options_of(cs.run)
def run(plan: Path, /, *, json: bool = False, **options: Any) -> None:
    """
    Parameters
    ----------
    plan
        The trial's plan file, with its data section.
    json
        Print one JSON object and nothing else.
    """
    with font_warnings():
        result = cs.run(plan, **options)
    Output(json=json).deliver(result)

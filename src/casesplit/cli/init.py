"""casesplit init"""

import shlex
from pathlib import Path

import casesplit as cs


def init(file: Path = Path("plan.toml"), /, *, template: str = "pfizer") -> None:
    """
    Parameters
    ----------
    file
        The plan file to write. An existing file is never replaced.
    template
        pfizer, spending, optimal or fixed.
    """
    path = cs.init(file, template=template)
    print(f"Wrote {path}. Edit it, then run: casesplit design {shlex.quote(str(path))}")

"""casesplit init. It has a module to itself, since it loads libraries that its neighbours do not need."""

import re
import shlex
from pathlib import Path
from typing import Any

import casesplit as cs
from casesplit.cli.options import options_of


@options_of(cs.init, without=["path"])
def init(file: Path | None = None, /, **options: Any) -> None:
    """
    Parameters
    ----------
    file
        The plan file to write; by default plan.toml. An existing file is never replaced.
    """
    path = cs.init(path=file, **options)  # type: ignore[arg-type]
    plan = shlex.quote(str(path))
    if first_cut := re.search(r"casesplit run PLAN (.*)", path.read_text("utf-8")):
        print(f"Wrote {path} and its synthetic data. Try: casesplit run {plan} {first_cut[1]}")
        return
    print(f"Wrote {path}. Edit it, then run: casesplit design {plan}")
    if "template" not in options:
        print("For a whole synthetic trial with its data, use --template cdisc, or --template trial for plain files.")

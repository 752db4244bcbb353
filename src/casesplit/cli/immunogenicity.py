"""casesplit immunogenicity"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Reading, options_of
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.options import declared

immunogenicity = App(name="immunogenicity")
_OPTIONS = declared(cs.immunogenicity.analyze)


@immunogenicity.command(sort_key=1)
@options_of(cs.immunogenicity.analyze)
def analyze(
    table: Annotated[Path, Parameter(help=_OPTIONS["table"].help)],
    /,
    *,
    adsl: Annotated[Path | None, Parameter(help=_OPTIONS["adsl"].help, group="Participants")] = None,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """GMTs and seroresponse by arm, with non-inferiority, superiority or lot consistency."""
    subjects = adsl and replace(reading, column=(), sheet=None).source(adsl)
    result = cs.immunogenicity.analyze(reading.source(table), adsl=subjects, **options)
    output.deliver(result, [table, adsl] if adsl else [table])


@immunogenicity.command(sort_key=2)
@options_of(cs.immunogenicity.size)
def size(*, output: Output = TERMINAL, **options: Any) -> None:
    """The sample size or the power of an immunobridging or lot-consistency trial."""
    output.deliver(cs.immunogenicity.size(**options))

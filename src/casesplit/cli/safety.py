"""casesplit safety"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

import casesplit as cs
from casesplit.cli.options import DEFAULT_READING, Reading, options_of
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.options import declared

safety = App(name="safety")


def _option(function: Any, keyword: str) -> Parameter:
    return Parameter(help=declared(function)[keyword].help)


_ArmSizes = Annotated[tuple[float, ...], _option(cs.safety.power, "participants"), Parameter(consume_multiple=True)]


@safety.command(sort_key=1)
@options_of(cs.safety.detect)
def detect(*, output: Output = TERMINAL, **options: Any) -> None:
    """The probability of observing a rare adverse event, or the safety database needed."""
    output.deliver(cs.safety.detect(**options))


@safety.command(sort_key=2)
@options_of(cs.safety.limit)
def limit(*, output: Output = TERMINAL, **options: Any) -> None:
    """The upper confidence limit for a risk, after no events (the rule of three) or a few."""
    output.deliver(cs.safety.limit(**options))


@safety.command(sort_key=3)
@options_of(cs.safety.power)
def power(*, participants: _ArmSizes, output: Output = TERMINAL, **options: Any) -> None:
    """The power to detect an increase in risk."""
    sizes = participants[0] if len(participants) == 1 else participants
    output.deliver(cs.safety.power(participants=sizes, **options))


@safety.command(sort_key=4)
@options_of(cs.safety.events)
def events(
    table: Annotated[Path, _option(cs.safety.events, "table")],
    /,
    *,
    adsl: Annotated[Path | None, _option(cs.safety.events, "adsl")] = None,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """Compare adverse events between the arms, from a table of counts or from ADaM."""
    subjects = adsl and replace(reading, column=(), sheet=None).source(adsl)
    result = cs.safety.events(reading.source(table), adsl=subjects, **options)
    output.deliver(result, [table, adsl] if adsl else [table])


@safety.command(sort_key=4.5)
@options_of(cs.safety.reactions)
def reactions(
    table: Annotated[Path, _option(cs.safety.reactions, "table")],
    /,
    *,
    adsl: Annotated[Path | None, _option(cs.safety.reactions, "adsl")] = None,
    vs: Annotated[Path | None, _option(cs.safety.reactions, "vs")] = None,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """Tabulate solicited reactions (reactogenicity) after each dose, from a diary, ADFACE or ADCE."""
    beside = replace(reading, column=(), sheet=None).source
    result = cs.safety.reactions(reading.source(table), adsl=adsl and beside(adsl), vs=vs and beside(vs), **options)
    output.deliver(result, [path for path in (table, adsl, vs) if path])


@safety.command(sort_key=5)
@options_of(cs.safety.harm)
def harm(*, output: Output = TERMINAL, **options: Any) -> None:
    """A harm boundary for enhanced disease, with its type I error and power."""
    output.deliver(cs.safety.harm(**options))


@safety.command(sort_key=6)
@options_of(cs.safety.surveillance)
def surveillance(
    table: Annotated[Path | None, _option(cs.safety.surveillance, "table")] = None,
    /,
    *,
    plan: Annotated[Path | None, _option(cs.safety.surveillance, "plan")] = None,
    reading: Reading = DEFAULT_READING,
    output: Output = TERMINAL,
    **options: Any,
) -> None:
    """Design MaxSPRT surveillance after licensure, or run it on a table of weeks."""
    result = cs.safety.surveillance(table and reading.source(table), plan=plan, **options)
    output.deliver(result, [path for path in (table, plan) if path])

"""Which rows of a column of arms are the vaccine's, and which the control's."""

from collections.abc import Sequence
from typing import NamedTuple

from casesplit.core.arrays import Bools
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.data.codes import Coded


class ArmRows(NamedTuple):
    """`note` says which arm is which, and what was left out."""

    vaccine: Bools
    control: Bools
    no_arm: Bools
    note: str


def choose_arms(arms: Coded, heading: str, rows: Bools, vaccine: Sequence[str], control: Sequence[str]) -> ArmRows:
    """The control need not be named where `rows` hold only one other arm."""

    def named(keyword: str, values: Sequence[str]) -> Bools:
        for value in values or [""]:
            if not arms.matching([value]):
                problem = f"no row is {quoted(value)}" if value else "the vaccine arm is never guessed"
                there = f"the column {quoted(heading)} has {quoted_list(arms.labels)}"
                raise InputError(f"{there}, and {problem}", f"name one of them with {option(keyword)}", keyword)
        return arms.among(values)

    vaccinees = named("vaccine", vaccine)
    no_arm = arms.not_given & ~vaccinees
    if not control:
        control = arms.present(rows & ~vaccinees & ~no_arm)
        if len(control) != 1:
            raise InputError(
                f"beside the vaccine, the column {quoted(heading)} has {quoted_list(arms.present(rows & ~vaccinees))}",
                f"name the control with {option('control')}" if control else "the population holds no control",
                "control",
            )
    controls = named("control", control)
    no_arm &= ~controls
    if (both := vaccinees & controls).any():
        raise InputError(f"{quoted_list(arms.present(both))} is named as both vaccine and control", field="control")
    note = f"In {quoted(heading)}, the vaccine arm is {quoted_list(arms.matching(vaccine))} and the control arm is "
    note += quoted_list(arms.matching(control))
    if (others := rows & ~(vaccinees | controls | no_arm)).any():
        note += f"; left out: {quoted_list(arms.present(others))}"
    return ArmRows(vaccinees, controls, no_arm, note + ".")

"""The grammar of a prior's text. It is only ever split into pieces; nothing is evaluated."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from casesplit.core.errors import InputError, quoted, suggestion

LONGEST_SPEC, DEEPEST_NESTING = 5_000, 5


@dataclass(frozen=True)
class Call:
    """`name(first, key=second)` has the arguments `first` and `key=second`."""

    name: str
    arguments: Sequence[str]

    def bind(self, positional: Sequence[str], named: Sequence[str] = ()) -> dict[str, str]:
        """Each argument's text under its name. Those of `positional` may be given in order, without it."""
        bound: dict[str, str] = {}
        for position, argument in enumerate(self.arguments):
            key, equals, value = argument.partition("=")
            if equals:
                key = key.strip().lower().replace("-", "_")
                if key not in (*positional, *named):
                    way_out = suggestion(key, [*positional, *named])
                    raise InputError(f"the prior {self.name} has no argument {quoted(key)}; {way_out}")
            elif position < len(positional):
                key, value = positional[position], argument
            else:
                raise InputError(
                    f"the prior {self.name} takes only {', '.join(positional)} without a name, and "
                    f"{quoted(argument)} is one too many; write decimals with a point"
                )
            if key in bound:
                raise InputError(f"the prior {self.name} is given its {key} twice; give it once")
            bound[key] = value.strip()
        return bound


def read_call(text: str) -> Call:
    if len(text) > LONGEST_SPEC:
        raise InputError(f"the prior has {len(text):,} characters; the limit is {LONGEST_SPEC:,}")
    name, bracket, rest = text.strip().partition("(")
    if not bracket:
        return Call(name, [])
    inside, depth, commas = rest.removesuffix(")"), 0, [-1]
    for mark in re.finditer("[(),]", inside):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if depth >= DEEPEST_NESTING:
            raise InputError(f"prior is {quoted(text)}; the limit is {DEEPEST_NESTING} brackets deep")
        if depth < 0:
            break
        if mark[0] == "," and depth == 0:
            commas.append(mark.start())
    if depth or inside == rest:
        raise InputError(f"prior is {quoted(text)}; its brackets must pair up and end it, as in beta(0.7, 1)")
    pieces = [inside[start + 1 : end].strip() for start, end in zip(commas, [*commas[1:], len(inside)], strict=True)]
    return Call(name.strip(), pieces if pieces != [""] else [])

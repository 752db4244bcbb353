"""A prior from its text: a name, or a call such as `beta(0.7, 1)`. The text is only split, and never evaluated."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from casesplit.core import checks
from casesplit.core.checks import about
from casesplit.core.defaults import DEFAULT_SPREAD
from casesplit.core.errors import InputError, choice, quoted, suggestion
from casesplit.core.percent import as_typed, efficacy, fraction, probability
from casesplit.priors.base import Prior, spelled
from casesplit.priors.beta import NAMED_BETAS, BetaPrior, TruncatedBetaPrior, beta_from_b, beta_from_count
from casesplit.priors.mixture import DEFAULT_VAGUE, EarlierTrialPrior, MixturePrior
from casesplit.priors.ve_scale import NormalPrior, QuantilePrior, StudentPrior, UniformVePrior

DEFAULT_PRIOR = "pessimistic"
LONGEST_SPEC, DEEPEST_NESTING, MOST_PARTS = 5_000, 5, 20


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
    """Split a text into its name and its arguments, at the commas that are outside any inner bracket."""
    if len(text) > LONGEST_SPEC:
        raise InputError(f"the prior has {len(text):,} characters; the limit is {LONGEST_SPEC:,}")
    name, bracket, rest = text.strip().partition("(")
    if not bracket:
        return Call(name, [])
    inside = rest.removesuffix(")")
    depth = 0
    commas = [-1]  # as if one stood before the first argument
    for mark in re.finditer("[(),]", inside):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if depth >= DEEPEST_NESTING:
            raise InputError(f"prior is {quoted(text)}; the limit is {DEEPEST_NESTING} brackets deep")
        if depth < 0:
            break
        if mark[0] == "," and depth == 0:
            commas.append(mark.start())
    if depth or not rest.endswith(")"):
        raise InputError(f"prior is {quoted(text)}; its brackets must pair up and end it, as in beta(0.7, 1)")
    pieces = [inside[start + 1 : end].strip() for start, end in zip(commas, [*commas[1:], len(inside)], strict=True)]
    return Call(name.strip(), pieces if pieces != [""] else [])


def parse_prior(spec: str | Prior) -> Prior:
    """The prior that a text names.

    >>> parse_prior("beta(ve=0.3, b=1)").a
    0.7
    """
    if isinstance(spec, Prior):
        return spec
    with about("prior"):
        call = read_call(str(spec).replace("\N{MINUS SIGN}", "-"))
        name = choice("prior", call.name, [*NAMED_BETAS, *_FAMILIES])
        if name in _FAMILIES:
            return _FAMILIES[name](replace(call, name=name))
        if call.arguments:
            raise InputError(f"the prior {name} takes no arguments; for a flat prior on a range of VE, use uniform_ve")
        return NAMED_BETAS[name]


def _number(given: dict[str, str], key: str) -> float:
    try:
        return float(given[key])
    except ValueError:
        raise InputError(f"the prior's {key} is {quoted(given[key])}; it must be a number") from None


def _ve(given: dict[str, str], key: str, default: float = math.nan) -> float:
    return efficacy(f"the prior's {key}", given[key], perfect=key == "max_ve") if key in given else default


def _misused(call: Call, *examples: str) -> InputError:
    given = f"{call.name}({', '.join(call.arguments)})"
    return InputError(f"prior is {quoted(given)}; write it as in {' or '.join(examples)}")


def _beta(call: Call) -> Prior:
    """A beta from its shapes, or from a VE with a count or with b; truncated if a range of VE is given."""
    given = call.bind(["a", "b"], ["ve", "count", "min_ve", "max_ve"])
    keys = given.keys() - {"min_ve", "max_ve"}
    if keys == {"a", "b"}:
        beta = BetaPrior(_number(given, "a"), _number(given, "b"))
    elif keys == {"ve", "count"}:
        beta = beta_from_count(_ve(given, "ve"), _number(given, "count"))
    elif keys == {"ve", "b"}:
        beta = beta_from_b(_ve(given, "ve"), _number(given, "b"))
    else:
        raise _misused(call, "beta(0.7, 1)", "beta(ve=30%, count=10)", "beta(ve=30%, b=1)")
    if keys == given.keys():
        return beta
    return TruncatedBetaPrior(beta, _ve(given, "min_ve", -math.inf), _ve(given, "max_ve", 1))


def _uniform_ve(call: Call) -> Prior:
    given = call.bind(["min_ve", "max_ve"])
    return UniformVePrior(_ve(given, "min_ve", 0), _ve(given, "max_ve", 1))


def _normal(call: Call) -> Prior:
    """A normal prior on log(1 - VE), centred at `mean` or at a `ve`."""
    given = call.bind(["mean", "sd"], ["ve"])
    if given.keys() == {"mean", "sd"}:
        return NormalPrior(_number(given, "mean"), _number(given, "sd"))
    if given.keys() != {"ve", "sd"}:
        raise _misused(call, "normal(0, 1)", "normal(ve=30%, sd=1)")
    ve, sd = _ve(given, "ve"), _number(given, "sd")
    return NormalPrior(math.log1p(-ve), sd, f"normal(ve={as_typed(ve)}, sd={spelled(sd)})")


def _student_t(call: Call) -> Prior:
    """A Student t prior on log(1 - VE), centred at `location` or at a `ve`."""
    given = call.bind(["df", "location", "scale"], ["ve"])
    if given.keys() == {"df", "location", "scale"}:
        return StudentPrior(_number(given, "df"), _number(given, "location"), _number(given, "scale"))
    if given.keys() != {"df", "ve", "scale"}:
        raise _misused(call, "student_t(3, 0, 1)", "student_t(df=3, ve=30%, scale=1)")
    df, ve, scale = _number(given, "df"), _ve(given, "ve"), _number(given, "scale")
    name = f"student_t(df={spelled(df)}, ve={as_typed(ve)}, scale={spelled(scale)})"
    return StudentPrior(df, math.log1p(-ve), scale, name)


def _quantiles(call: Call) -> Prior:
    pairs = [re.split("[=:]", argument) for argument in call.arguments]
    if {len(pair) for pair in pairs} != {2}:
        raise _misused(call, "quantiles(5%=0%, 50%=60%, 95%=90%), with each PROBABILITY=VE")
    read = ((probability("a quantile's probability", p), efficacy("a quantile's VE", ve)) for p, ve in pairs)
    return QuantilePrior(tuple(sorted(read)))


def _mixture(call: Call) -> Prior:
    terms = [argument.split("*", 1) for argument in call.arguments]
    if {len(term) for term in terms} != {2}:
        raise _misused(call, "mixture(80% * beta(9, 87), 20% * uniform)")
    if (size := sum(argument.count("*") for argument in call.arguments)) > MOST_PARTS:
        raise InputError(f"the mixture has {size} parts; the limit is {MOST_PARTS}")
    weights = tuple(fraction("a mixture's weight", weight) for weight, _ in terms)
    return MixturePrior(weights, tuple(parse_prior(part) for _, part in terms))


def _robust(call: Call) -> Prior:
    given = {"discount": "50%", "vague": as_typed(DEFAULT_VAGUE), "ratio": "1"}
    given |= call.bind(["vaccine", "control"], list(given))
    if not {"vaccine", "control"} <= given.keys():
        raise _misused(call, "robust(8, 162, discount=50%, vague=20%)")
    earlier = EarlierTrialPrior(
        checks.count("the earlier trial's vaccine cases", _number(given, "vaccine")),
        checks.count("the earlier trial's control cases", _number(given, "control")),
        discount=fraction("the robust prior's discount", given["discount"]),
        ratio=checks.amount("the earlier trial's ratio", _number(given, "ratio")),
    )
    return earlier.with_vague(fraction("the prior's vague weight", given["vague"]))


def _meta(call: Call) -> Prior:
    """The meta-analytic prior: the earlier trials, and then any named settings."""
    from casesplit.priors.meta import MetaAnalyticPrior, read_trial

    trials = tuple(read_trial(argument) for argument in call.arguments if "=" not in argument)
    if not trials:
        raise _misused(call, "meta(8 v 162, 11 v 185, 16 v 62 at 3)")
    given = {"spread": str(DEFAULT_SPREAD), "vague": as_typed(DEFAULT_VAGUE), "average": DEFAULT_PRIOR}
    given |= Call(call.name, [argument for argument in call.arguments if "=" in argument]).bind([], list(given))
    earlier = MetaAnalyticPrior(trials, _number(given, "spread"), parse_prior(given["average"]))
    return earlier.with_vague(fraction("the prior's vague weight", given["vague"]))


_FAMILIES: dict[str, Callable[[Call], Prior]] = {
    "beta": _beta,
    "uniform_ve": _uniform_ve,
    "normal": _normal,
    "student_t": _student_t,
    "quantiles": _quantiles,
    "mixture": _mixture,
    "robust": _robust,
    "meta": _meta,
}

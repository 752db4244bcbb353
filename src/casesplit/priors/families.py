"""Each family of priors from the arguments of its call."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from casesplit.core import checks
from casesplit.core.errors import InputError, choice, quoted
from casesplit.core.percent import as_typed, efficacy, fraction, probability
from casesplit.priors.base import Prior, spelled
from casesplit.priors.beta import NAMED_BETAS, BetaPrior, beta_from_b, beta_from_count
from casesplit.priors.log_ratio import NormalPrior, StudentPrior
from casesplit.priors.mixture import MixturePrior
from casesplit.priors.quantiles import QuantilePrior
from casesplit.priors.robust import robust
from casesplit.priors.syntax import Call, read_call
from casesplit.priors.truncated import TruncatedBetaPrior
from casesplit.priors.uniform_ve import UniformVePrior

MOST_PARTS = 20


def prior_from_text(text: str) -> Prior:
    call = read_call(text.replace("\N{MINUS SIGN}", "-"))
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
    given = call.bind(["mean", "sd"], ["ve"])
    if given.keys() == {"mean", "sd"}:
        return NormalPrior(_number(given, "mean"), _number(given, "sd"))
    if given.keys() != {"ve", "sd"}:
        raise _misused(call, "normal(0, 1)", "normal(ve=30%, sd=1)")
    ve, sd = _ve(given, "ve"), _number(given, "sd")
    return NormalPrior(math.log1p(-ve), sd, f"normal(ve={as_typed(ve)}, sd={spelled(sd)})")


def _student_t(call: Call) -> Prior:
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
    return MixturePrior(weights, tuple(prior_from_text(part) for _, part in terms))


def _robust(call: Call) -> Prior:
    given = {"discount": "50%", "vague": "20%", "ratio": "1"}
    given |= call.bind(["vaccine", "control"], list(given))
    if not {"vaccine", "control"} <= given.keys():
        raise _misused(call, "robust(8, 162, discount=50%, vague=20%)")
    return robust(
        checks.count("the earlier trial's vaccine cases", _number(given, "vaccine")),
        checks.count("the earlier trial's control cases", _number(given, "control")),
        discount=fraction("the robust prior's discount", given["discount"]),
        vague=fraction("the robust prior's vague", given["vague"]),
        ratio=checks.amount("the earlier trial's ratio", _number(given, "ratio")),
    )


_FAMILIES: dict[str, Callable[[Call], Prior]] = {
    "beta": _beta,
    "uniform_ve": _uniform_ve,
    "normal": _normal,
    "student_t": _student_t,
    "quantiles": _quantiles,
    "mixture": _mixture,
    "robust": _robust,
}

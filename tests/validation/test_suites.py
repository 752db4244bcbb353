import math
import pkgutil
from importlib import import_module

import pytest

from casesplit.validation import suites
from casesplit.validation.check import Check, as_printed


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(suites.__path__)])
def test_every_outside_value_is_met(name):
    checks = list(import_module(f"{suites.__name__}.{name}").checks())
    assert checks
    assert [check for check in checks if not check.passed] == []


def test_a_printed_figure_allows_only_its_rounding():
    assert as_printed("", "", "", "0.95", 0.9549).passed
    assert not as_printed("", "", "", "0.95", 0.9551).passed
    assert not as_printed("", "", "", "1.96e-28", 0).passed


def test_nan_and_infinity_pass_only_as_themselves():
    assert not Check("", "", "", 1, math.nan, 1).passed
    assert not Check("", "", "", math.inf, 1e300, math.inf).passed

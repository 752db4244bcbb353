"""A quick share of `python -m bench.familywise`."""

import pytest

from bench import familywise


@pytest.mark.parametrize("check", familywise.checks(), ids=lambda check: f"{check.graph} {check.true_nulls}")
def test_the_familywise_error_is_within_alpha(check):
    error, spread = familywise.familywise_error(check, 10_000)
    assert 0 < error < familywise.ALPHA + 3 * spread

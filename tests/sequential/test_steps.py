import numpy as np
import pytest
from scipy import stats

from casesplit.sequential.recursion import START, negative_binomial_step, poisson_step


@pytest.mark.parametrize("most", [None, 7])
@pytest.mark.parametrize(
    ("step", "arguments", "law"),
    [
        (negative_binomial_step, (1, 0.9), stats.nbinom(1, 0.1)),
        (negative_binomial_step, (40, 7 / 17), stats.nbinom(40, 10 / 17)),
        (negative_binomial_step, (3000, 0.5), stats.nbinom(3000, 0.5)),
        (poisson_step, (0.01,), stats.poisson(0.01)),
        (poisson_step, (2500.0,), stats.poisson(2500)),
    ],
)
def test_a_step_is_its_distribution_with_the_tail_in_its_last_entry(step, arguments, law, most):
    found = step(*arguments, most)
    counts = found.first + np.arange(found.chances.size)
    assert found.chances[:-1] == pytest.approx(law.pmf(counts[:-1]), rel=1e-9, abs=1e-300)
    assert found.chances.sum() == pytest.approx(1, abs=1e-10)
    assert counts[-1] == most or law.sf(counts[-1]) < 1e-20


def test_steps_add_up():
    twice = START.advanced(poisson_step(1.5)).advanced(poisson_step(2.0))
    assert twice.over(0, 20) == pytest.approx(stats.poisson.pmf(np.arange(20), 3.5))
    assert twice.advanced(negative_binomial_step(0, 0.4)).at_most(3) == twice.at_most(3)

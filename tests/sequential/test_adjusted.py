import numpy as np
import pytest
import slow
from scipy import special, stats

import casesplit as cs
from casesplit.sequential.adjusted import stagewise
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.sequences import confidence_sequence, repeated_intervals

RATIOS = np.array([1.2, 0.9, 1.0])
VES = np.linspace(-2, 0.98, 150)


@pytest.fixture(scope="module", params=[False, True], ids=["no futility", "binding"])
def endings(request):
    """The bounds, and every way that the trial can end with its adjusted inference."""
    bounds = Bounds.of([12, 24, 36], [0, 4, 8], [7, 11, 0] if request.param else None)
    reach = slow.outcomes(bounds.cases, bounds.success, bounds.futility, 0.5)
    ends = [
        (k, x)
        for k, chances in enumerate(reach)
        for x in np.flatnonzero(chances)
        if not bounds.success[k] < x < bounds.futility[k]
    ]
    return bounds, {end: stagewise(bounds, RATIOS, *end, null=0.3, level=0.95) for end in ends}


def test_intervals_cover_and_the_estimate_is_median_unbiased(endings):
    bounds, results = endings
    lower, median, upper = np.array([(found.lower, found.median, found.upper) for found in results.values()]).T
    assert ((lower <= median) & (median <= upper)).all()
    for ve in VES:
        reach = list(slow.outcomes(bounds.cases, bounds.success, bounds.futility, slow.share(ve, RATIOS)))
        chances = np.array([reach[look][count] for look, count in results])
        assert max(chances @ (lower > ve), chances @ (upper < ve)) <= 0.025
        assert abs(chances @ (median > ve) - 0.5) <= chances.max() / 2 + 0.01


def test_p_value_interval_and_decision_agree(endings):
    bounds, results = endings
    alpha = slow.alpha(bounds, slow.share(0.3, RATIOS), binding=True)
    for (look, count), found in results.items():
        assert (found.p_value <= alpha * (1 + 1e-9)) == (count <= bounds.success[look])
        assert (found.p_value < 0.025) == (found.lower > 0.3)


@pytest.mark.parametrize(("vaccine", "cases"), [(8, 94), (0, 30), (30, 30), (700, 3000)])
def test_a_first_look_gives_the_plain_exact_interval(vaccine, cases):
    found = stagewise(Bounds.of([cases], [10]), np.array([2.0]), 0, vaccine, null=0.3, level=0.9)
    plain = cs.analyze(vaccine, cases - vaccine, ratio=2, level=0.9)
    assert (found.lower, found.upper, found.p_value) == pytest.approx(
        (plain.confidence.lower, plain.confidence.upper, plain.p_value)
    )
    assert found.median == pytest.approx(plain.ve, abs=0.003)


def chance_of_ever_missing(cases, limits, ve, ratios):
    """`limits` holds each look's (lower, upper) arrays over its possible counts."""
    low = [np.sum(lower > ve) - 1 for lower, _ in limits]
    high = [np.sum(upper >= ve) for _, upper in limits]
    return slow.stops(Bounds(cases, np.array(low), np.array(high)), slow.share(ve, ratios)).sum()


def test_repeated_intervals_agree_with_the_bounds_and_cover_together():
    bounds = cs.design(cs.Plan(target_ve=0.7, looks=4, success={"rule": "spending", "function": "pocock"})).bounds
    limits = []
    for cases, success in zip(bounds.cases, bounds.success, strict=True):
        vaccine = np.arange(cases + 1)
        limits.append(
            repeated_intervals(vaccine, cases - vaccine, np.full(cases + 1, success), np.ones(cases + 1), 0.3)
        )
        assert ((limits[-1][0] > 0.3) == (vaccine <= success)).all()
    assert max(chance_of_ever_missing(bounds.cases, limits, ve, 1) for ve in VES) <= 0.05


def test_the_confidence_sequence_covers_at_every_case():
    cases = np.arange(1, 41)
    limits = []
    for total in cases:
        each = [
            confidence_sequence(np.array([x]), np.array([total - x]), np.ones(1), np.array([0]), 0.8)
            for x in range(total + 1)
        ]
        limits.append(np.array(each)[:, :, 0].T)
    assert 0.05 < max(chance_of_ever_missing(cases, limits, ve, 1) for ve in VES[::10]) <= 0.2


def test_the_confidence_sequence_meets_its_equation_with_changing_exposure():
    vaccine, control = np.array([3, 5, 9]), np.array([10, 30, 55])
    for ve in np.ravel(confidence_sequence(vaccine, control, RATIOS, np.array([2]), 0.95)):
        orders = stats.bernoulli.logpmf([[1], [0]], slow.share(ve, RATIOS)) * np.diff([vaccine, control], prepend=0)
        assert special.betaln(9.5, 55.5) - special.betaln(0.5, 0.5) - orders.sum() == pytest.approx(np.log(20))

import math

import numpy as np
import pytest
from scipy import stats

import casesplit as cs
from casesplit.core.split import case_split
from casesplit.inference.confidence.risk_difference import DIFFERENCE_METHODS

size = cs.immunogenicity.size
Z = stats.norm.ppf(0.975)


def correlated(random, shape, correlation):
    """Standard normal values with this correlation along the last axis."""
    common = random.normal(size=(*shape[:-1], 1))
    return math.sqrt(correlation) * common + math.sqrt(1 - correlation) * random.normal(size=shape)


def test_the_power_of_unlike_assays_is_that_of_a_simulation():
    sd, ratio = np.array([0.4, 0.5, 0.6]), np.array([0.85, 1, 1.1])
    power = size(sd=sd, ratio=ratio, correlation=0.6, allocation=2, min_ratio=0.82, participants=200).power
    se = sd * math.sqrt(1 / 400 + 1 / 200)
    estimates = np.log10(ratio) + se * correlated(np.random.default_rng(1), (200_000, 3), 0.6)
    passes = (estimates - Z * se > math.log10(0.67)) & (estimates >= math.log10(0.82))
    assert power == pytest.approx(passes.all(axis=1).mean(), abs=0.004)


@pytest.mark.parametrize("lots", [2, 3])
def test_so_is_that_of_lots(lots):
    power = size(sd=0.45, ratio=1.1, lots=lots, assays=4, correlation=0.7, participants=250).power
    se = 0.45 / math.sqrt(250)
    means = se * correlated(np.random.default_rng(1), (100_000, lots, 4), 0.7)
    means += math.log10(1.1) * np.array([[0], [1], [0.5]])[:lots]
    passes = np.ptp(means, axis=1) + Z * se * math.sqrt(2) < math.log10(1.5)
    assert power == pytest.approx(passes.all(axis=1).mean(), abs=0.005)


def test_a_response_with_unequal_arms_has_the_power_of_its_test():
    sized = size(response="80%", response_difference="-2%", allocation=2)
    people = sized.vaccine_participants, sized.participants_per_arm
    counts = [np.arange(int(n * rate) - 45, int(n * rate) + 45) for n, rate in zip(people, (0.78, 0.8), strict=True)]
    vaccine, control = (values.ravel() for values in np.meshgrid(*counts))
    lower, _ = DIFFERENCE_METHODS["miettinen-nurminen"].limits(case_split(vaccine, control, participants=people), 0.95)
    chances = stats.binom.pmf(vaccine, people[0], 0.78) * stats.binom.pmf(control, people[1], 0.8)
    assert sized.power == pytest.approx(chances[lower > -0.1].sum(), abs=0.005)


def test_independent_ratios_and_responses_multiply():
    powers = [size(participants=400, **options).power for options in ({"sd": 0.7}, {"response": "70%"})]
    assert size(sd=0.7, response="70%", assays=3, participants=400).power == pytest.approx(math.prod(powers) ** 3)


def test_the_size_is_the_least_and_allows_for_those_not_evaluable():
    options = {"sd": 0.45, "assays": 20, "correlation": 0.5, "not_evaluable": "15%"}
    sized = size(**options)
    assert (sized.evaluable_per_arm, sized.participants_per_arm, sized.participants) == (249, 293, 586)
    assert size(**options, participants=292).power < 0.9 <= size(**options, participants=293).power
    assert "enrol 293 participants in each arm, 586 in all, to allow for 15%" in sized.sap_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give sd="),
        ({"sd": 0.45, "ratio": 0.67}, "clear of their margins"),
        ({"sd": 0.45, "assays": 31}, "the limit is 30"),
        ({"sd": [0.4, 0.5], "assays": 3}, "2 values for 3 assays"),
        ({"sd": 0.45, "correlation": -0.2}, "from 0 to"),
        ({"sd": 0.45, "lots": 3, "response": "70%"}, "GMT ratios alone"),
        ({"response": "99%", "response_difference": "2%"}, "below 100%"),
    ],
)
def test_impossible_assumptions_are_refused(options, message):
    with pytest.raises(cs.InputError, match=message):
        size(**options)


def test_an_sd_that_may_be_of_natural_logs_is_pointed_out():
    assert "sd='0.478'; if of log2, 0.331" in cs.immunogenicity.size(sd=1.1).notes()[-1]
    assert len(cs.immunogenicity.size(sd=0.478).notes()) == 1


def test_an_allocation_is_not_taken_for_the_gmt_ratio():
    with pytest.raises(cs.InputError, match="for unequal allocation, give allocation='2:1'"):
        cs.immunogenicity.size(sd=0.45, ratio="2:1")


def test_a_percentage_is_not_taken_for_the_margin_of_the_gmt_ratio():
    with pytest.raises(cs.InputError, match="for seroresponse, give response_margin='-10%'"):
        cs.immunogenicity.size(response="90%", margin="-10%")

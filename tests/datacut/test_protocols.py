"""Seventeen real protocols, from `init` through each data cut, against their published figures.

Limits are in percent. An exact analysis meets them to 0.06 points. A model's also depend on who was at risk when,
which no paper gives, and so its synthetic data meet them less closely.
"""

import json
import re
import shlex

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import casesplit as cs
from casesplit.datacut.init import WHOLE_TRIALS

EXACT, MODEL = 0.06, 0.5
PARTS = "open", "closed"


class Trial:
    """A template's synthetic trial, with the closed results of each cut that its plan lists."""

    def __init__(self, folder, template, randomised):
        self.plan = cs.init(folder / "trial.toml", template=template)
        self.adsl, self.adtte = folder / "trial-adsl.csv", folder / "trial-adtte.csv"
        self.cuts = []
        for command in re.findall(r"casesplit run PLAN (.*)", self.plan.read_text("utf-8")):
            words = shlex.split(command)
            options = {key.removeprefix("--"): value for key, value in zip(words[::2], words[1::2], strict=True)}
            cs.run(self.plan, **options | {"folder": folder / "cuts"}, formats="none")
            self.opened, closed = (json.loads((folder / f"cuts/{part}/results.json").read_text()) for part in PARTS)
            self.cuts.append(closed)
            self.check_disposition(closed, options["cut"])
        assert {arm: counts["randomised"] for arm, counts in closed["disposition"].items()} == randomised

    def check_disposition(self, closed, cut):
        people = pl.read_csv(self.adsl, infer_schema=False).filter(pl.col("RANDDT") <= cut)
        left = pl.col("EOSDT") <= cut
        by_arm = people.group_by("TRT01P").agg(randomised=pl.len(), discontinued=left.sum())
        assert closed["disposition"] == {row.pop("TRT01P"): row for row in by_arm.to_dicts()}
        assert self.opened["disposition"] == {"randomised": people.height, "discontinued": people.filter(left).height}

    def endpoint(self, place=0, cut=-1):
        return self.cuts[cut]["endpoints"][place]

    def decisions(self, place=0):
        return [cut["endpoints"][place]["decision"] for cut in self.cuts]

    def splits(self, place=0):
        """At each analysis that tested efficacy or futility."""
        looks = self.endpoint(place)["looks"]
        return [split(look) for look in looks if not look["not_tested"] and not look["overrun"]]


@pytest.fixture
def trial(tmp_path):
    def run(name, *randomised, arms=("Vaccine", "Placebo")):
        return Trial(tmp_path, "cdisc" if name == "cove" else f"cdisc-{name}", dict(zip(arms, randomised, strict=True)))

    return run


def split(result):
    return result["vaccine_cases"], result["control_cases"]


def assert_published(estimate, figures, level=95, within=EXACT):
    assert [100 * estimate[key] for key in ("ve", "lower", "upper")] == pytest.approx(figures, abs=within)
    assert 100 * estimate["level"] == pytest.approx(level, abs=0.005)


def test_every_protocol_has_its_test():
    tested = {name.removeprefix("test_").replace("_", "-") for name in globals()}
    protocols = {"cove", *(name.removeprefix("cdisc-") for name in WHOLE_TRIALS if name.startswith("cdisc-"))}
    assert protocols <= tested
    assert len(protocols) == 17


def test_cove(trial):
    cove = trial("cove", 15_210, 15_210)
    primary, severe = cove.endpoint(0), cove.endpoint(1)
    assert cove.decisions(0) == cove.decisions(1) == ["success"] * 3
    assert (cove.splits(0), cove.splits(1), cove.opened["kind"]) == ([(5, 90)], [(0, 11)], "follow-up")
    assert primary["looks"][0]["nominal_alpha"] == pytest.approx(0.004716, abs=5e-7)
    assert 100 * primary["estimate"]["ve"] == pytest.approx(94.5, abs=MODEL)
    assert (split(primary["follow_up"]), split(severe["follow_up"])) == ((11, 185), (0, 30))
    assert_published(primary["follow_up"], (94.1, 89.3, 96.8), within=MODEL)
    assert split(primary["analyses"][0]) == (19, 244)


def test_astrazeneca(trial):
    azd1222 = trial("astrazeneca", 21_635, 10_816)
    assert (azd1222.decisions(), azd1222.splits()) == (["success"], [(73, 130)])
    assert_published(azd1222.endpoint()["estimate"], (74.0, 65.3, 80.5), level=95.1, within=MODEL)


def test_herald(trial):
    herald = trial("herald", 19_846, 19_834)
    assert herald.decisions() == ["continue", "continue", "success"]
    assert herald.splits() == [(22, 37), (50, 84), (83, 145)]
    assert_published(herald.endpoint()["estimate"], (48.2, 31.0, 61.4), level=95.826)


def test_renoir(trial):
    renoir = trial("renoir", 17_215, 17_069)
    assert (renoir.decisions(0), renoir.decisions(1)) == (["success"], ["success"])
    assert (renoir.splits(0), renoir.splits(1)) == ([(11, 33)], [(2, 14)])
    assert_published(renoir.endpoint(0)["estimate"], (66.7, 28.8, 85.8), level=96.66)
    assert_published(renoir.endpoint(1)["estimate"], (85.7, 32.0, 98.7), level=96.66)


def test_tak_003(trial):
    tides = trial("tak-003", 13_401, 6698)
    dengue = tides.endpoint()
    assert (tides.decisions(), tides.splits()) == (["success"], [(61, 149)])
    assert_published(dengue["estimate"], (80.2, 73.3, 85.3), within=MODEL)
    assert [split(strain) for strain in dengue["strains"]] == [(16, 30), (3, 64), (39, 51), (3, 4)]
    assert dengue["sieve"]["p_value"] < 0.001
    assert np.sum([split(window) for window in dengue["waning"]["windows"]], axis=0).tolist() == [61, 149]


def test_future_ii(trial):
    future = trial("future-ii", 6087, 6080)
    lesions = future.endpoint()
    assert (future.decisions(), future.splits()) == (["success"], [(1, 42)])
    assert_published(lesions["estimate"], (98, 86, 100), level=95.89, within=0.5)  # the paper has whole percents
    assert split(lesions["analyses"][0]) == (83, 148)
    assert_published(lesions["analyses"][0], (44, 26, 58), within=1)


def test_m72(trial):
    m72 = trial("m72", 1787, 1788)
    assert (m72.decisions(), m72.splits()) == (["success"] * 2, [(10, 22)])
    assert_published(m72.endpoint()["estimate"], (54.0, 13.9, 75.4), level=90, within=MODEL)
    assert split(m72.endpoint()["follow_up"]) == (13, 26)
    assert_published(m72.endpoint()["follow_up"], (49.7, 12.1, 71.2), level=90, within=MODEL)


def test_prevent_19(trial):
    prevent = trial("prevent-19", 19_965, 9984)
    assert (prevent.decisions(), prevent.splits()) == (["success"] * 2, [(14, 63)])
    assert_published(prevent.endpoint()["estimate"], (90.4, 82.9, 94.6), within=MODEL)
    (analysis,) = prevent.endpoint()["analyses"]
    options = {"param": "COVIDX", "population": "PPROTFL", "factors": "AGEGR1", "lag": 28, "windows": [90, 180]}
    alone = cs.cohort(prevent.adtte, adsl=prevent.adsl, vaccine="Vaccine", vaccinated="VACCDT", **options)
    assert analysis["crossover"] == alone.to_dict()["crossover"]
    assert split(analysis["crossover"]["blinded"]) == (14, 63)
    assert split(analysis) == (14 + 90 + 25, 63)  # the controls who fall ill after crossing over are vaccinated


def test_aresvi(trial):
    aresvi = trial("aresvi", 12_470, 12_503)
    rsv = aresvi.endpoint()
    assert (aresvi.decisions(), aresvi.splits()) == (["success"], [(30, 139)])
    assert [split(season) for season in rsv["subgroups"]] == [(10, 48), (20, 91)]
    assert_published(rsv["estimate"], (67.2, 48.2, 80.0), level=97.5, within=MODEL)
    assert 100 * rsv["crude"]["ve"] == pytest.approx(74.5, abs=MODEL)


def test_rtss(trial):
    """The published 45.7% rests on how the episodes fell among children and sites, which synthetic data do not have."""
    rtss = trial("rtss", 5949, 2974, arms=("Vaccine", "Control"))
    malaria = rtss.endpoint()
    assert (rtss.decisions(), rtss.splits()) == (["success"], [(4257, 3639)])
    options = {"population": "PPROTFL", "dose": "DOSE3DT", "lag": 14, "refractory": 14, "follow_up_limit": 548}
    options |= {"strata": "SITEID"}
    alone = cs.cohort(rtss.adtte, adsl=rtss.adsl, vaccine="Vaccine", episodes=True, null="0%", **options)
    assert malaria["estimate"]["ve"] == pytest.approx(alone.negative_binomial.ve)
    assert malaria["estimate"]["lower"] == pytest.approx(alone.negative_binomial.lower)
    assert malaria["episodes"] == alone.to_dict()["episodes"]
    assert malaria["estimate"]["lower"] < 0.457 < malaria["estimate"]["upper"]


def test_ensemble(trial):
    ensemble = trial("ensemble", 22_174, 22_151)
    # Both windows are past the SPRT's boundary at the first cut, which has only three severe cases.
    assert ensemble.decisions(0) == ensemble.decisions(1) == ["continue", "success"]
    assert ensemble.decisions(2) == ["not tested", "success"]
    assert [ensemble.splits(place) for place in range(3)] == [[(116, 348)], [(66, 193)], [(5, 34)]]
    assert_published(ensemble.endpoint(0)["estimate"], (66.9, 59.0, 73.4))
    assert_published(ensemble.endpoint(1)["estimate"], (66.1, 55.0, 74.8))


def test_matisse(trial):
    matisse = trial("matisse", 3570, 3558)
    decisions = [matisse.decisions(place)[0] for place in range(8)]
    assert decisions == [*["success"] * 4, "continue", *["not tested"] * 3]
    assert [matisse.splits(place) for place in (0, 3, 4, 7)] == [[(6, 33)], [(19, 62)], [(24, 56)], [(57, 117)]]
    assert_published(matisse.endpoint(0)["estimate"], (81.8, 40.6, 96.3), level=99.5)
    assert_published(matisse.endpoint(4)["estimate"], (57.1, 14.7, 79.8), level=99.5)
    # The paper takes the arms' exposure as equal. The synthetic person-time is so by day 90, but not quite by day 180.
    assert_published(matisse.endpoint(3)["estimate"], (69.4, 44.3, 84.1), level=97.58, within=0.2)


def test_solidarity(trial):
    solidarity = trial("solidarity", 8000, 4067, 8000, arms=("Vaccine A", "Vaccine B", "Placebo"))
    assert solidarity.decisions(0) == solidarity.decisions(1) == ["continue", "continue", "success"]
    assert solidarity.splits(0) == [(14, 40), (33, 70), (50, 100)]
    assert solidarity.splits(1) == [(8, 40)]  # its first analysis, with 40 of the 100 control cases


def test_fluzone(trial):
    fluzone = trial("fluzone", 15_991, 15_998, arms=("High dose", "Standard dose"))
    assert (fluzone.decisions(), fluzone.splits()) == (["success"], [(228, 301)])
    assert_published(fluzone.endpoint()["estimate"], (24.2, 9.7, 36.5))
    assert [margin["decision"] for margin in fluzone.endpoint()["margins"]] == ["success", "success"]


def test_hvtn702(trial):
    """The published hazard ratio is 1.02 (0.81 to 1.30). With equal time at risk, the counts give 1.04."""
    hvtn = trial("hvtn702", 2704, 2700)
    assert (hvtn.decisions(), hvtn.splits()) == (["futility"] * 2, [(138, 133)])
    assert "non-efficacy" in hvtn.cuts[-1]["stop"]["reason"]
    ratios = 138 / 133 * np.exp(stats.norm.ppf([0.5, 0.975, 0.025]) * np.sqrt(1 / 138 + 1 / 133))
    assert_published(hvtn.endpoint()["estimate"], 100 * (1 - ratios), within=MODEL)
    assert hvtn.endpoint()["estimate"]["method"] == "Cox model"


def test_ebola(trial):
    ebola = trial("ebola", 3035, 2380, arms=("Immediate", "Delayed"))
    rings = ebola.endpoint()["clusters"]
    assert (ebola.decisions(), ebola.splits()) == (["continue"], [(0, 16)])
    counts = [rings[f"{arm}_{key}"] for arm in ("vaccine", "control") for key in ("with_a_case", "clusters")]
    assert counts == [0, 48, 7, 42]
    assert rings["fisher_p_value"] == pytest.approx(0.0036, abs=5e-5)
    assert ebola.endpoint()["estimate"]["p_value"] > 0.00135 > 0.5**16  # as independent cases they would have crossed


def test_rest(trial):
    """The published 1.6 (0.4 to 6.4) allows for the protocol's own stopping rule, which is not reproduced."""
    rest = trial("rest", 34_035, 34_003)
    harm = rest.endpoint(cut=0)
    assert (rest.decisions(), rest.splits()) == (["success"] * 2, [(6, 5)])
    fraction = 68_038 / 100_000
    allowed, look = 0.025 * np.log1p((np.e - 1) * fraction), harm["looks"][0]
    assert look["nominal_alpha"] == pytest.approx(allowed)
    upper_share = optimize.brentq(lambda share: stats.binom.cdf(6, 11, share) - allowed, 0.5, 1)
    assert 1 - harm["estimate"]["lower"] == pytest.approx(upper_share / (1 - upper_share) / look["exposure_ratio"])
    assert split(rest.endpoint()["analyses"][0]) == (12, 15)
    assert "risk ratio is estimated at 1.20" in rest.cuts[0]["explanation"]

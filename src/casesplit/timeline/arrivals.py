"""Simulated case times, at a cost that depends on the cases and not on the participants.

Within an arm of a region, people's case times are independent with one distribution F. On the scale
H = -log(1 - F), the gap before the next case is exponential with a rate equal to the people left (Renyi's
representation of order statistics). So each group's first cases are drawn directly, turned into times and merged.
"""

from dataclasses import dataclass

import numpy as np

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.timeline.curves import Curves, benefits, curves, running
from casesplit.timeline.population import StudyPopulation

_DRAWS_AT_ONCE = 100_000  # of one group: about what the processor's cache holds
_NEVER = 1e300
_FINE_SCORES = 8193
_LARGEST_STRETCH = 2.0


@dataclass(frozen=True, eq=False)
class Trials:
    """By trial and look: when it comes, on the clock of `Arrivals`, and the vaccine cases by then.

    `years`, where asked for, is each arm's person-years since the look before, as expected from the case times.
    """

    clock: Floats
    vaccine: Ints
    years: Floats


class Arrivals:
    """Draws trials. Its clock stands still while no case can arise, so that no case is placed in such a time."""

    def __init__(self, people: StudyPopulation, looks: Ints) -> None:
        self.looks, self._cases, self._starts = looks, int(looks[-1]), np.append(0, looks[:-1])
        self.curves: Curves = curves(people)
        self._benefits = benefits(people, _FINE_SCORES)
        self.sizes = people.sizes(people.enrolled(self._cases))
        expected = self.curves.cases(self.sizes)
        self.clock = running(np.diff(self.curves.months) * (np.diff(expected) > 0).any(axis=(0, 1)))
        usual = _first_reaching(expected, self._cases)
        surely = _first_reaching(expected, _LARGEST_STRETCH * (self._cases + 8 * self._cases**0.5 + 30))

        # The chance that a case belongs to each group says how many of its cases a trial is likely to need.
        middle = tuple(length // 2 for length in usual.shape)
        shares = self.sizes * self.curves.risk[:, :, middle[0], middle[1], usual[middle]]
        shares /= max(shares.sum(), 1e-300)
        widths = np.ceil(self._cases * shares + 2 * np.sqrt(self._cases * shares * (1 - shares))) + 2
        self._groups = [
            _Group.of(
                arm == 0, int(size), int(widths[arm, site]), self.curves.risk[arm, site], self.clock, usual, surely
            )
            for (arm, site), size in np.ndenumerate(self.sizes)
            if size
        ]

    def months(self, clock: Floats) -> Floats:
        return np.where(np.isinf(clock), np.inf, np.interp(clock, self.clock, self.curves.months))

    def draw(self, random: np.random.Generator, trials: int, *, person_time: bool = False) -> Trials:
        node, offsets = np.zeros(trials, np.int64), np.zeros((2, trials))
        for axis, scores in enumerate((self.curves.incidence_scores, self.curves.ve_scores)):
            if len(scores) > 1:
                drawn, nodes = random.standard_normal(trials), scores
                if axis:  # a prior can have gaps, so a VE is placed among the nodes by its value and not its score
                    drawn, nodes = (np.interp(values, *self._benefits) for values in (drawn, scores))
                nearest = np.searchsorted((nodes[1:] + nodes[:-1]) / 2, drawn)
                spacing = np.maximum(np.gradient(nodes), 1e-300)[nearest]
                node, offsets[axis] = node * len(scores) + nearest, np.clip((drawn - nodes[nearest]) / spacing, -2, 2)

        clock, vaccine = np.empty((trials, len(self.looks))), np.empty((trials, len(self.looks)), np.int64)
        rows = int(np.clip(_DRAWS_AT_ONCE // max(group.width for group in self._groups), 128, 2_048))
        years = np.empty((2, trials, len(self.looks) if person_time else 0))
        for first in range(0, trials, rows):
            part = slice(first, first + rows)
            times = self._merged(random, node[part], offsets[:, part])
            clock[part] = times[:, self.looks - 1]
            vaccine[part] = np.add.reduceat(times.view(np.int64) & 1, self._starts, axis=1)
            if person_time:
                years[:, part] = self._person_years(times, node[part])
        clock[clock > self.clock[-1] * (1 + 1e-12) + 1e-300] = np.inf
        return Trials(clock, np.cumsum(vaccine, axis=1), years)

    def _person_years(self, times: Floats, node: Ints) -> Floats:
        """Someone's expected years at risk are those of anyone not yet a case, up to the look or their own illness."""
        place = np.interp(times, self.clock, np.arange(len(self.clock)))
        cell = np.minimum(place.astype(np.int64), len(self.clock) - 2)
        place -= cell
        cell += (node * len(self.clock))[:, None]
        vaccine, years = times.view(np.int64) & 1, []
        for table, ill, size in zip(self.curves.exposure, (vaccine, 1 - vaccine), self.sizes.sum(axis=1), strict=True):
            each = table.take(cell) * (1 - place) + table.take(cell + 1) * place
            well = size - np.cumsum(ill, axis=1) + ill
            years.append(np.add.reduceat(well * np.diff(each, prepend=0), self._starts, axis=1))
        return floats(np.maximum(years, 1e-12))

    def _merged(self, random: np.random.Generator, node: Ints, offsets: Floats) -> Floats:
        """The trials' first case times, in order. The last bit of each says whether it is a vaccine case."""
        merged = np.full((len(node), self._cases), _NEVER)
        reached = np.zeros((len(self._groups), len(node)))
        unsure, rounds = np.arange(len(node)), 0
        while unsure.size:
            parts = [merged[unsure]] if rounds else []
            known_until = np.full(unsure.size, np.inf)
            for index, group in enumerate(self._groups):
                most = min(group.size, self._cases)
                drawn, wanted = (min(group.width * (2**turn - 1), most) for turn in (rounds, rounds + 1))
                if wanted > drawn:
                    hazards = random.standard_exponential((wanted - drawn, unsure.size))
                    hazards *= 1 / (group.size - np.arange(drawn, wanted)[:, None])
                    reached[index, unsure] = _accumulate(hazards, reached[index, unsure])
                    parts.append(group.times(hazards, node[unsure], offsets[:, unsure]).T)
                    if wanted < most:
                        known_until = np.minimum(known_until, parts[-1][:, -1])
            times = np.concatenate(parts, axis=1, out=np.empty((unsure.size, sum(part.shape[1] for part in parts))))
            times.sort(axis=1)
            merged[unsure, : times.shape[1]] = times[:, : self._cases]
            # A trial goes round again if some group's next case could still come before its last look.
            unsure = unsure[known_until < np.minimum(merged[unsure, -1], self.clock[-1])]
            rounds += 1
        return merged


def _accumulate(steps: Floats, total: Floats) -> Floats:
    """Running sums down the rows, in place, from `total`. Whole rows at a time are faster than `cumsum`."""
    for row in steps:
        total = np.add(total, row, out=row)
    return total


def _first_reaching(expected: Floats, cases: float) -> Ints:
    return np.asarray(np.minimum((expected < cases).sum(axis=-1), expected.shape[-1] - 1))


@dataclass(frozen=True, eq=False)
class _Group:
    """One arm of one region. For each node, `table` holds the clock at even steps of the square root of H."""

    is_vaccine: bool
    size: int
    width: int
    table: Floats
    scale: Floats
    slopes: Floats

    @classmethod
    def of(
        cls, is_vaccine: bool, size: int, width: int, risk: Floats, clock: Floats, usual: Ints, surely: Ints
    ) -> "_Group":
        hazard = np.maximum(-np.log1p(-np.minimum(risk, 1 - 1e-13)), 1e-200)
        # Between nodes, H is stretched by how it changes from node to node, at the usual time of the last look.
        logs, slopes = np.log(hazard), np.zeros((2, usual.size))
        for axis in np.flatnonzero(np.array(usual.shape) > 1):
            slopes[axis] = np.take_along_axis(floats(np.gradient(logs, axis=axis)), usual[..., None], 2).ravel()

        steps = int(np.clip(2**18 // usual.size, 1024, 16_384))
        table, scale = np.full((usual.size, steps + 2), _NEVER), np.empty(usual.size)
        for node, (roots, last) in enumerate(zip(np.sqrt(hazard).reshape(usual.size, -1), surely.flat, strict=True)):
            end = np.searchsorted(roots, roots[last]) + 1
            table[node, :-1] = np.interp(
                np.linspace(roots[0], roots[last], steps + 1) ** 2, roots[:end] ** 2, clock[:end]
            )
            scale[node] = steps / roots[last]
        return cls(is_vaccine, size, width, table, scale, slopes)

    def times(self, hazards: Floats, node: Ints, offsets: Floats) -> Floats:
        """Turn values of H, by case and trial, into the clock. `hazards` is overwritten."""
        length = self.table.shape[1]
        stretch = np.clip(np.exp((self.slopes[:, node] * offsets).sum(axis=0)), 1 / _LARGEST_STRETCH, _LARGEST_STRETCH)
        place = np.sqrt(hazards, out=hazards)
        place *= self.scale[node] / np.sqrt(stretch)
        np.minimum(place, length - 1.5, out=place)
        cell = place.astype(np.int64)
        place -= cell
        if len(self.table) > 1:
            cell += node * length
        flat = self.table.ravel()
        before, times = flat.take(cell), flat[1:].take(cell)
        times -= before
        times *= place
        times += before
        bits = times.view(np.int64)
        if self.is_vaccine:
            bits |= 1
        else:
            bits &= ~1
        return times

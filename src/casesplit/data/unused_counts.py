"""What the unused columns of a table of counts could supply that would otherwise be assumed.

Each test goes by a column's values, and none by its heading.
"""

import re
from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np
import polars as pl

from casesplit.core.arrays import Floats, Ints
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.split import ARMS
from casesplit.data.arm_columns import ARM_SIZE, NUMBER
from casesplit.data.cells import Contents, parse_numbers
from casesplit.data.columns import spelling
from casesplit.data.exposure import FAR_FROM_EQUAL, FAR_FROM_EXPECTED
from casesplit.data.questions import ask
from casesplit.data.sheet import Sheet

_VE_AGREES = 0.03  # a published VE allows for follow-up, and so differs a little from the counts' own
_SIZES_AGREE = 0.05  # arms that were randomised in a ratio end up this near to it
_BOTH_ARMS = rf"(?i)^({NUMBER})\s*(?:/|:|vs?\.?|versus)\s*({NUMBER})$"
_IN_HEADING = re.compile(r"(?<![\w.,-])(\d{1,3}(?:[, ]\d{3})+|\d+)(?:\.\d+)?(?![\w-])(?!\s*(%|[µμmu]c?g))")


def unexplained(sheet: Sheet, cases: Sequence[Ints], ratio: Floats | float = 1) -> list[Contents]:
    """The unused columns of figures, without those that follow from the columns in use.

    Those are the rows' numbers, the sum of the cases, an arm's percentage of cases, and VE with its limits.
    """
    columns = [column for column in sheet.leftovers if column.has_errors or np.isfinite(column.amounts).any()]
    size = min([len(sheet), *(len(column.cells) for column in columns)])
    vaccine, control = (counts[:size] for counts in cases)
    cases_by_denominator = {"vaccine_participants": vaccine, "control_participants": control}
    shares = [
        counts / sheet.numbers(key, optional=True)[:size]
        for key, counts in cases_by_denominator.items()
        if key in sheet
    ]

    def follows(column: Contents) -> bool:
        numbering = column.is_index and (size > 2 or column.position < sheet.positions["vaccine_cases"])
        percentage = any(np.allclose(column.amounts, 100 * share, atol=0.051, equal_nan=True) for share in shares)
        return numbering or percentage or np.array_equal(column.amounts, vaccine + control)

    with np.errstate(divide="ignore", invalid="ignore"):
        observed = 1 - vaccine / control / np.broadcast_to(ratio, len(sheet))[:size]
    published = {
        column
        for three in zip(columns, columns[1:], columns[2:], strict=False)
        if _are_ve_and_limits(three, observed)
        for column in three
    }
    return [column for column in columns if column not in published and not follows(column)]


def _are_ve_and_limits(three: Sequence[Contents], observed: Floats) -> bool:
    """Whether three columns, in any order, are the `observed` VE and limits around it, as fractions or percentages."""
    for order in permutations(three):
        for scale in (1, 100):
            lower, ve, upper = (column.amounts / scale for column in order)
            given = np.isfinite(lower + ve + upper + observed)
            fits = (np.abs(ve - observed) < _VE_AGREES) & (lower < ve) & (ve <= upper) & (upper <= 1)
            if given.any() and fits[given].all():
                return True
    return False


def _both_arms_in_a_cell(sheet: Sheet, cases: Sequence[Ints]) -> dict[Contents, Floats]:
    """The unused columns with cells such as 2:1, 7 v 0 or 800/1000, each with its two rows of numbers."""
    columns = {}
    for column in sheet.leftovers:
        if column.cells.dtype == pl.String and column.filled.any():
            pair = np.array([parse_numbers(column.text.str.extract(_BOTH_ARMS, at), ".").to_numpy() for at in (1, 2)])
            repeats_cases = any(np.array_equal(pair[0], counts[: pair.shape[1]]) for counts in cases)
            if not np.isnan(pair[:, column.filled]).any() and not repeats_cases:
                columns[column] = pair
    return columns


def ask_about_exposure(sheet: Sheet, cases: Sequence[Ints], ratio: Floats, *, planned: bool = False) -> None:
    """Ask about figures that could give another exposure than `ratio`, unless the table's is known or was named.

    Where the ratio is the table's own or is `planned`, figures far from it could not be the arms' person-time.
    """
    exposure_roles = [key for key in ("vaccine_participants", "vaccine_noncases", "exposure_ratio") if key in sheet]
    # Under any other heading, it may be only the allocation.
    ratio_is_stated = spelling(sheet.headings.get("exposure_ratio", "")) == "exposureratio"
    has_person_time = "vaccine_time" in sheet and not sheet.missing("vaccine_time").any()
    if ratio_is_stated or has_person_time or any(map(sheet.is_declared, exposure_roles)):
        return

    def could_be_another_ratio(ratios: Floats, factor: float, *, either_way: bool = True) -> bool:
        """Whether these are within `factor` of the ratio in use, perhaps upside down, and yet are not that ratio."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logs, expected = np.log(ratios), np.log(ratio[: ratios.size])
        gaps = [np.abs(sign * logs - expected)[np.isfinite(logs)] for sign in ((1, -1) if either_way else (1,))]
        return any((gap > 1e-9).any() and (gap <= np.log(factor)).all() for gap in gaps)

    factor = FAR_FROM_EXPECTED if exposure_roles or planned else np.inf
    both_have_cases = np.minimum(*cases) > 0  # a row with no case in an arm may have nobody in it
    leftovers = unexplained(sheet, cases, ratio)
    positive = [column for column in leftovers if not (column.amounts <= 0)[both_have_cases[: len(column.cells)]].any()]
    possible = set()
    for first, second in combinations(positive, 2):
        if first.has_errors or second.has_errors or could_be_another_ratio(first.amounts / second.amounts, factor):
            possible |= {first, second}
    if not exposure_roles:
        single_column_factor = min(factor, FAR_FROM_EQUAL)
        possible |= {
            column
            for column in positive
            if could_be_another_ratio(column.amounts, single_column_factor, either_way=False)
        }
        with np.errstate(divide="ignore", invalid="ignore"):
            quotients = {column: np.divide(*pair) for column, pair in _both_arms_in_a_cell(sheet, cases).items()}
        possible |= {
            column for column, quotient in quotients.items() if could_be_another_ratio(quotient, single_column_factor)
        }
        _ask_about_sizes_in_text(sheet, cases, float(ratio[0]))
    times, people = ({f"{arm}_{kind}": "HEADING" for arm in ARMS} for kind in ("time", "participants"))
    what, how = "the arms' person-time", f"name them with {option('columns', times)}"
    if not exposure_roles:
        what = "the arms' person-time or participants, or their ratio"
        how += f", {option('columns', people)} or {option('columns', {'exposure_ratio': 'HEADING'})}"
    sheet.ask([column for column in sheet.leftovers if column in possible], what, how, "vaccine_time")


def _ask_about_sizes_in_text(sheet: Sheet, cases: Sequence[Ints], ratio: float) -> None:
    """Ask about numbers in the title, or in headings such as "Placebo (10000)", that could be sizes not in `ratio`."""
    headings = [sheet.headings[f"{arm}_cases"] for arm in ARMS]
    in_headings = [numbers[-1][0] for numbers in map(_IN_HEADING.findall, headings) if numbers]
    places = {
        "title": ("the title", ARM_SIZE.findall(sheet.grid.title)),
        "vaccine_cases": (f"the headings {' and '.join(map(quoted, headings))}", in_headings),
    }
    for key, (place, texts) in places.items():
        sizes = sorted(float(re.sub(r"\D", "", text)) for text in texts)[:2]
        if len(sizes) < 2 or sheet.confirmed(key):
            continue
        smaller, larger = sizes
        could_be_sizes = smaller > min(arm.max() for arm in cases)
        if could_be_sizes and not np.isclose(larger / smaller, max(ratio, 1 / ratio), rtol=_SIZES_AGREE):
            problem = f"{sheet.source.label}: the numbers in {place} could be the arms' sizes or person-time"
            remedy = "if so, put (N=...) in each arm's heading, or give each arm's person-time a column; if not, say "
            remedy += option("confirm", sheet.headings.get(key, key))
            ask(InputError(f"{problem}, which would change the result", remedy, "confirm"))


def ask_about_harm(sheet: Sheet, cases: Sequence[Ints]) -> None:
    """Ask about unused counts that could be the cases for the harm rule, which otherwise watches the primary cases."""
    counts = [
        column
        for column in unexplained(sheet, cases)
        if column.has_errors or (column.is_whole and column.known.min() >= 0)
    ]
    possible = [*(counts if len(counts) > 1 else []), *_both_arms_in_a_cell(sheet, cases)]
    keys = [f"{arm}_harm_cases" for arm in ARMS]
    sheet.ask(possible, "the cases that the harm rule monitors", sheet.naming(*keys), keys[0])


def ask_about_people(sheet: Sheet, cases: Sequence[Ints], people: Sequence[Ints], *, episodes: bool) -> None:
    """Among adverse events, ask about counts that could be the people with each event, or its own denominators.

    `episodes` says that the counts in use may be those. `people` is empty if the denominators are settled.
    """
    counts = [column for column in unexplained(sheet, cases) if column.is_whole]

    def could_be_people_of(values: Floats, arm: Ints) -> bool:
        return bool((values <= arm[: values.size]).all() and ((values > 0) == (arm[: values.size] > 0)).all())

    smaller = [
        column for column in counts if episodes and any(could_be_people_of(column.numbers, arm) for arm in cases)
    ]
    mere_copies = all(any(np.array_equal(column.numbers, arm) for arm in cases) for column in smaller)
    if len(smaller) > 1 and not mere_copies:
        keys = [f"{arm}_cases" for arm in ARMS]
        what = "the people with each event, where the counts in use are episodes"
        sheet.ask(smaller, what, sheet.naming(*keys), keys[0])
    larger = [column for column in counts if any((column.numbers >= sizes[0] / 2).all() for sizes in people)]
    if len(larger) > 1:
        keys = [f"{arm}_participants" for arm in ARMS]
        sheet.ask(larger, "the arms' sizes", sheet.naming(*keys), keys[0])

"""Tables of counts by arm, in the shapes in which papers and reports print them: a column or a row for each arm."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.split import ARMS
from casesplit.data.arm_columns import (
    ARM_SIZE,
    BRACKETED,
    FRACTION,
    is_compound,
    measure_in_brackets,
    with_standard_names,
)
from casesplit.data.cells import Contents, as_text
from casesplit.data.codes import canonical
from casesplit.data.columns import arm_of, candidates, meaning, named, positions_for, spelling, spoken_for, terms
from casesplit.data.grid import SAMPLE_ROWS, Grid, by_position
from casesplit.data.roles import ARM_FIELD, Field
from casesplit.data.sheet import Sheet, open_grid, reading, sheet_of
from casesplit.data.source import Source, TableLike, as_source
from casesplit.data.totals import LIKE_TOTAL, is_total, labelled

# A reader's own way to choose between columns that could fill one role. It renames them, and drops those it settles.
Settle = Callable[[list[Contents]], list[Contents]]

_UNHEADED = re.compile(r"|Unnamed: \d+|\.\.\.\d+|[XV]\d?|column_\d+")  # as pandas, R and polars fill a blank
_PERCENT = " percent"
_FOOTNOTE = r"[*\u2020\u2021\u00a7\u00b6\u2016\p{Lm}]"
_PRINTED = rf"{_FOOTNOTE}|\u00b7"
_DENOMINATOR_FACTOR = 2  # a row labelled N, with counts this many times any other row's, holds the arms' sizes
_ROW, _ARM = "row", "arm"
_MEASURES = {"cases", "participants", "time", "noncases"}


def tally_grid(source: Source, grid: Grid, fields: Sequence[Field], settle: Settle = list, sized: bool = False) -> Grid:
    """The grid with a column for each arm, and with `names` that say what each holds. See `read_tally`."""

    def unassigned(grid: Grid) -> list[Contents]:
        assigned = spoken_for(source, grid.headings, fields)
        return [column for column in _sampled_columns(grid) if column.position not in assigned]

    with reading(source):
        grid = _with_arm_columns(source, grid, unassigned(grid), fields)
        names: list[str | None] = list(grid.headings)
        columns = unassigned(grid)
        settled = {column.position: column.name for column in settle(with_standard_names(columns, sized=sized))}
    for column in columns:
        names[column.position] = settled.get(column.position)
    return replace(grid, names=names)


def read_tally(
    table: TableLike, fields: Sequence[Field], label: str, *, settle: Settle = list, sized: bool = False
) -> Sheet:
    """Read a table of counts by arm, in any of its shapes, into a sheet with one plain number in each cell.

    `label` is the role that names the rows. `settle` chooses between rival columns. `sized` says that the arms' sizes
    are known from elsewhere.
    """
    source = as_source(table)
    sheet = sheet_of(source, tally_grid(source, open_grid(source, fields), fields, settle, sized), fields)
    sheet = _with_labels(sheet, label)
    if label in sheet:
        text = sheet.text(label)
        if (text.str.len_bytes() > text.str.len_chars()).any():  # not plain ASCII
            plain = text.str.normalize("NFC").str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)
            sheet = sheet.filling(label, plain)
    if any(field.key == "group" for field in fields):
        sheet = _with_sections(_with_groups_filled(sheet, label), label)
    sheet = _with_plain_numbers(sheet)
    for arm in ARMS:
        sheet = _with_exposure_split(_with_cells_split(sheet, arm), arm)
    _refuse_measures_as_rows(sheet, label)
    return sheet


def _with_labels(sheet: Sheet, label: str) -> Sheet:
    """Text to the left of the counts names the rows, whatever its heading; before that may stand their groups."""
    first_count = min(sheet.positions[f"{arm}_cases"] for arm in ARMS)
    possible = [column for column in sheet.leftovers if column.position < first_count and _could_be_labels(column)]
    unheaded = [column for column in possible if _UNHEADED.fullmatch(column.heading)]
    wants_group = "group" not in sheet and any(field.key == "group" for field in sheet.fields)
    if label not in sheet:
        distinct = [column for column in possible if column.text.drop_nulls().is_unique().all()]
        if not (chosen := unheaded[-1:] or distinct[:1] or possible[-1:]):
            return sheet
        sheet = sheet.using(label, chosen[0])
    if not wants_group or label in sheet.source.columns:
        return sheet
    for column in unheaded:
        if column.position == sheet.positions[label] - 1:
            return sheet.using("group", column)
        if column.position == sheet.positions[label] + 1:
            return sheet.filling("group", sheet.cells[label], sheet.positions[label]).using(label, column)
    return sheet


def _could_be_labels(column: Contents) -> bool:
    """Whether some of its cells are text, and it is neither dates nor an arm's figures."""
    has_text = not column.is_dates and column.known.size < column.filled.sum()
    return bool(has_text and not (column.arm and column.is_numbers))


def _with_groups_filled(sheet: Sheet, label: str) -> Sheet:
    """A group that is named only once, as a merged cell is, goes on through the blanks below it."""
    if "group" not in sheet or label not in sheet or not sheet.cells["group"].has_nulls():
        return sheet
    groups = sheet.text("group")
    if groups.drop_nulls().is_duplicated().any():
        return sheet
    overall = labelled(sheet.text(label), r"(?i)^(overall|all( participants| subjects)?|(grand )?total)\W*$")
    last = np.arange(len(sheet)) == len(sheet) - 1
    filled = groups.forward_fill().set(pl.Series(overall & last) & groups.is_null(), None)
    if filled.null_count() == groups.null_count():
        return sheet
    return sheet.filling("group", filled).noting("A group's name was carried down through the blank cells below it.")


def _with_sections(sheet: Sheet, label: str) -> Sheet:
    """Read a name that is alone in its row as the group of the rows below it, if the whole table is laid out so.

    Otherwise it is a row whose counts are missing, and is refused as such.
    """
    if label not in sheet or not sheet.lone.any():
        return sheet
    names = pl.select(pl.coalesce([sheet.text(key) for key in (label, "group") if key in sheet])).to_series()
    heads = sheet.lone & names.is_not_null().to_numpy()
    has_empty_section = heads[-1] or (heads[1:] & heads[:-1]).any()
    if not heads.any() or has_empty_section:
        return sheet
    if "group" in sheet:  # the heads can go only if they stand in that column, and the rows below have their group
        in_group_column = sheet.cells[label].filter(heads).count() == 0
        next_rows_grouped = not sheet.cells["group"].filter(np.roll(heads, 1)).has_nulls()
        return sheet.only(~heads) if in_group_column and next_rows_grouped else sheet
    above_first = names.head(int(heads.argmax()))
    only_overall_above = labelled(above_first, LIKE_TOTAL).all() or (len(above_first) == 1 and heads.sum() > 1)
    if not only_overall_above:
        return sheet
    groups = names.set(pl.Series(~heads), None).forward_fill()
    note = f"Rows with a name and no counts were read as headings: {quoted_list(names.filter(heads).to_list(), 20)}."
    return sheet.filling("group", groups, sheet.positions[label]).only(~heads).noting(note)


def _with_cells_split(sheet: Sheet, arm: str) -> Sheet:
    """n/N gives the cases and their denominator. n (%) gives the cases, and a percentage to check it by."""
    key = f"{arm}_cases"
    position, heading, text = sheet.positions[key], sheet.headings[key], sheet.cells[key]
    if not is_compound(text.head(SAMPLE_ROWS)):
        return sheet
    bare_heading = ARM_SIZE.sub("", heading)
    cases = text.str.extract(FRACTION, 1).fill_null(text.str.extract(BRACKETED, 1)).fill_null(text)
    denominator, bracket = text.str.extract(FRACTION, 2), text.str.extract(BRACKETED, 2)
    percent = "%" in bare_heading or bracket.str.contains("%").any()
    if not percent and (measure_in_brackets(bare_heading) or "time" in terms(bare_heading)):
        denominator = denominator.fill_null(bracket)  # the brackets hold the denominator
        bracket = bracket.clear(len(bracket))
    sheet = sheet.filling(key, cases)
    if bracket.count():
        sheet = replace(sheet, cells=sheet.cells.with_columns(bracket.alias(arm + _PERCENT)))
    if not denominator.count():
        return sheet
    role = f"{arm}_{'time' if 'time' in terms(bare_heading) else 'participants'}"
    if role not in sheet:
        return sheet.filling(role, denominator, position)
    in_cells = sheet.filling(role, denominator, position).numbers(role, optional=True)
    rule = f"{quoted(heading)} gives another denominator"
    sheet.refuse(np.abs(in_cells - sheet.numbers(role, optional=True)) > 0, role, rule)
    return sheet


def _with_plain_numbers(sheet: Sheet) -> Sheet:
    """Without a journal's marks of footnotes, and with a point for its raised one."""
    for key in sheet.positions:
        cells = sheet.cells[key]
        if key.startswith(ARMS) and cells.dtype == pl.String and cells.head(SAMPLE_ROWS).str.contains(_PRINTED).any():
            cells = cells.str.replace_all(_FOOTNOTE, "").str.replace_all("\N{MIDDLE DOT}", ".", literal=True)
            sheet = sheet.filling(key, cells.str.strip_chars())
    return sheet


def _with_exposure_split(sheet: Sheet, arm: str) -> Sheet:
    """Cells such as 2.214 (17,411) give the person-time and the participants, unless their heading reverses them."""
    for measure, other in (("time", "participants"), ("participants", "time")):
        key = f"{arm}_{measure}"
        if key not in sheet or not is_compound(sheet.cells[key].head(SAMPLE_ROWS)):
            continue
        text = sheet.text(key)
        inside = text.str.extract(BRACKETED, 2)
        people_inside = measure == "time" and inside.str.contains(r"^\d+(\D\d{3})*$").all()
        if inside.count() and (people_inside or measure_in_brackets(sheet.headings[key]) == other):
            sheet = sheet.filling(key, text.str.extract(BRACKETED, 1).fill_null(text))
            if f"{arm}_{other}" not in sheet:
                sheet = sheet.filling(f"{arm}_{other}", inside, sheet.positions[key])
    return sheet


def _refuse_measures_as_rows(sheet: Sheet, label: str) -> None:
    """Refuse a row such as "N" or "Person-years", which holds the arms' denominators and not their cases."""
    if label in sheet and len(sheet) > 1:
        names = sheet.text(label).head(100).fill_null("")
        named_as_size = [
            meaning(name) in ({"participants"}, {"time"}) and "total" not in name.lower() for name in names
        ]
        cases_unnamed = not any("cases" in terms(sheet.headings[f"{arm}_cases"]) for arm in ARMS)
        counts = Contents(0, "", "", sheet.cells["control_cases"].head(100)).numbers
        far_larger = counts > _DENOMINATOR_FACTOR * np.nanmax(np.where(named_as_size, 0, counts), initial=0)
        rule = "that is a denominator, not a count of cases; give it a column for each arm"
        sheet.refuse(
            np.pad(named_as_size & (far_larger | cases_unnamed), (0, len(sheet) - len(named_as_size))), label, rule
        )


def sizes_in_headings(sheet: Sheet) -> list[tuple[int, int]] | None:
    """Each arm's (N=15000), with the position of the heading that gives it."""
    sizes: list[tuple[int, int] | None] = []
    names = sheet.grid.names or sheet.all_headings
    for arm in ARMS:
        positions = [sheet.positions[f"{arm}_cases"]]
        positions += [column.position for column in sheet.leftovers if column.arm == arm]
        positions += [at for key, at in sheet.positions.items() if key.startswith(arm) and names[at] is not None]
        matches = ((at, ARM_SIZE.search(sheet.all_headings[at])) for at in positions)
        sizes.append(next(((int(re.sub(r"\D", "", size[1])), at) for at, size in matches if size), None))
    if sizes.count(None) == 1:
        problem = f"{sheet.source.label} gives N in the heading of one arm only"
        raise InputError(problem, "give it for both", f"{ARMS[sizes.index(None)]}_participants")
    return [size for size in sizes if size] or None


def with_sizes(sheet: Sheet, sizes: Sequence[tuple[int, int]]) -> Sheet:
    """The sheet with the `sizes_in_headings` as every row's participants."""
    for arm, (size, position) in zip(ARMS, sizes, strict=True):
        sheet = sheet.filling(f"{arm}_participants", pl.repeat(size, len(sheet), eager=True), position)
    return sheet


def has_percentages(sheet: Sheet) -> bool:
    return any(arm + _PERCENT in sheet.cells for arm in ARMS)


def check_percentages(sheet: Sheet, people: Sequence[np.ndarray]) -> None:
    """Refuse a cell n (%) whose percentage is not n's share of `people`, to its last printed place."""
    for arm, size in zip(ARMS, people, strict=True):
        if (text := sheet.cells.get_column(arm + _PERCENT, default=None)) is None:
            continue
        key = f"{arm}_cases"
        if np.isnan(size).all():
            raise InputError(
                f"{sheet.source.label}: the column {quoted(sheet.headings[key])} has a percentage in brackets, but no "
                "denominator for it",
                f"put (N=...) in each arm's heading, write the cells as n/N, or name the arms' sizes with "
                f"{option('columns', {f'{arm}_participants': 'HEADING'})}",
                f"{arm}_participants",
            )
        digits = text.str.replace(",", ".").str.replace_all(r"[^\d.]", "")
        shown = digits.cast(pl.Float64, strict=False).to_numpy()
        last_place = 10.0 ** -digits.str.extract(r"\.(\d+)$").str.len_chars().fill_null(0).to_numpy().astype(int)
        share = 100 * sheet.counts(key) / size
        upper_limit = text.str.starts_with("<").fill_null(False).to_numpy()
        wrong = np.where(upper_limit, share > shown, np.abs(share - shown) > last_place)
        rule = "the figure in its brackets is not that percentage of the arm, so the row has another denominator"
        sheet.refuse_extreme(wrong, key, rule)


def _with_arm_columns(source: Source, grid: Grid, columns: Sequence[Contents], fields: Sequence[Field]) -> Grid:
    """The table with its arms side by side, if the control is named in the cells of one of `columns`; else `grid`.

    The arms' rows are paired by the columns that label them: those with a role; failing that, those and all other
    text; failing that, those and one column of whole numbers.
    """
    mapped = source.columns.get("control_cases")
    if any(column.arm == "control" for column in columns) or (mapped and named(mapped, grid.headings)):
        return grid
    arms = _column_of_arms(source, columns)
    if arms is None:
        return grid
    cells = grid.collect(grid.select([*range(len(grid.headings)), *grid.overflow])).with_row_index(_ROW)
    if any(cells[str(position)].count() for position in grid.overflow):
        return grid  # which is then refused for its overflow
    others = [column for column in _sampled_columns(grid) if column.position != arms.position]
    role_labels = _label_columns(source, grid, others, fields)
    labels = role_labels + [
        column
        for column in others
        if column not in role_labels and (column.is_dates or column.is_text) and not _is_measure(column)
    ]
    # A name that is merged over both rows, or left out of the second, holds for both.
    filled = cells.with_columns(pl.col(str(column.position)).forward_fill() for column in labels)
    has_numbers = pl.any_horizontal(
        False, *(pl.col(str(column.position)).is_not_null() for column in others if column not in labels)
    )
    is_total_row = np.any([labelled(as_text(cells[str(column.position)])) for column in [arms, *labels]], axis=0)
    total_of_both_arms = pl.col(str(arms.position)).is_null() & pl.Series(is_total_row)
    by_arm = _rows_of_arms(source, filled.filter(has_numbers & ~total_of_both_arms), arms)
    numbered = [column for column in others if column.is_whole and not _is_measure(column)]
    for keys in (role_labels, labels, *([*role_labels, column] for column in numbered)):
        if pairs := _paired(by_arm, [str(column.position) for column in keys]):
            return _side_by_side(grid, pairs, others, {*labels, *keys})
    raise InputError(
        f"{source.label} has its arms in the column {quoted(arms.heading)}, but its rows cannot be paired by arm",
        "give one row for each arm under each label; a row for each participant is for cohort",
    )


def _sampled_columns(grid: Grid) -> list[Contents]:
    """Every column of the grid, with its cells in the first rows."""
    return [Contents(at, heading, heading, grid.sample[str(at)]) for at, heading in enumerate(grid.headings)]


def _label_columns(source: Source, grid: Grid, columns: Sequence[Contents], fields: Sequence[Field]) -> list[Contents]:
    """Those of `columns` whose role is to label the rows, such as the subgroup or the date."""
    positions = {
        position
        for field in fields
        if not field.key.startswith(ARMS) and field.kind in ("text", "date")
        for position in positions_for(field, grid.headings, source.columns)
    }
    return [column for column in columns if column.position in positions]


def _column_of_arms(source: Source, columns: Sequence[Contents]) -> Contents | None:
    """The column that names the control. Another may only hold that word, as "Poor glucose control" does."""
    ranks = {}
    for column in columns:
        values = [value for value in column.text.drop_nulls().unique() if not is_total(value)] if column.is_text else []
        if "control" in map(arm_of, values):
            headed_arm = bool(candidates(ARM_FIELD, [column.heading]))
            two_values = len(set(map(spelling, values))) == 2
            says_only_control = frozenset({"control"}) in map(meaning, values)
            ranks[column] = headed_arm, two_values, says_only_control
    best = [column for column in ranks if ranks[column] == max(ranks.values())]
    if len(best) > 1:
        problem = f"{source.label}: each of {quoted_list([column.heading for column in best])} could give the arm"
        raise InputError(
            problem, f"give the right one the heading arm, or leave the others out with {option('ignore')}", "ignore"
        )
    return best[0] if best else None


def _is_measure(column: Contents) -> bool:
    """Whether it holds cases, people or person-time. Words headed Event do not, nor calendar years headed Year."""
    has_numbers = column.known.size and not (column.is_years and spelling(column.heading) == "year")
    return is_compound(column.cells) or bool(has_numbers and meaning(column.heading) & _MEASURES)


def _rows_of_arms(source: Source, cells: pl.DataFrame, arms: Contents) -> list[pl.DataFrame]:
    """The vaccine arm's rows and the control's, by the column `arms`, which must name just those two."""
    text = as_text(cells[str(arms.position)]).fill_null("")
    spelled = {value: spelling(value) for value in text.unique(maintain_order=True) if not is_total(value)}
    is_control = {name: arm_of(value) == "control" for value, name in spelled.items()}
    if sorted(is_control.values()) != [False, True] or "" in is_control:
        raise InputError(
            f"{source.label}: the column {quoted(arms.heading)} has {quoted_list(list(spelled))}",
            "keep the rows of one vaccine arm and one control arm, and name the arm in each",
        )
    return [
        cells.filter(text.is_in([value for value, name in spelled.items() if is_control[name] == control]))
        for control in (False, True)
    ]


def _paired(by_arm: Sequence[pl.DataFrame], keys: Sequence[str]) -> list[pl.DataFrame]:
    """Each arm's rows in one order; none if the `keys` do not match each row with exactly one other."""
    names = [rows.select(pl.struct(pl.lit(0).alias(_ARM), *keys)).to_series().to_list() for rows in by_arm]
    vaccine, control = ([tuple(canonical(str(part)) for part in name.values()) for name in arm] for arm in names)
    control_row = {name: index for index, name in enumerate(control)}
    vaccine_rows, control_rows = by_arm
    if not vaccine_rows.height == control_rows.height == len(control_row) or set(vaccine) != control_row.keys():
        return []
    return [vaccine_rows, control_rows[[control_row[name] for name in vaccine]]]


def _side_by_side(
    grid: Grid, pairs: Sequence[pl.DataFrame], columns: Sequence[Contents], labels: set[Contents]
) -> Grid:
    """One grid from the two arms' paired rows.

    Each of `columns` appears once for each arm, except the `labels` and any other that is no measure and is the same in
    both.
    """
    cells: list[pl.Series] = []
    headings, rows = [], []
    for column in columns:
        both = [table[str(column.position)] for table in pairs]
        shared = column in labels or (both[0].equals(both[1]) and not _is_measure(column))
        for arm, values, table in zip([""] if shared else ARMS, both, pairs, strict=False):
            headings.append(f"{arm} {column.heading}".strip())
            cells.append(values.alias(str(len(cells))))
            rows.append(table[_ROW].to_numpy().astype(np.int64) + grid.first_row)
    notes = [*grid.notes, "The table has a row for each arm, and the rows were paired."]
    frame = by_position(pl.LazyFrame(cells))
    return Grid(headings, frame, separator=grid.separator, sheets=grid.sheets, notes=notes, rows=rows)

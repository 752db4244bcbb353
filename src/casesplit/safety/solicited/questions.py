"""What a diary asks: the reaction behind each column of a wide one, and behind each kind of row of a long one."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.rounding import counted
from casesplit.data.cells import NOT_GIVEN, as_text
from casesplit.data.columns import candidates, match_headings, missing_column, spelling, spoken_for, words
from casesplit.data.grid import code_spellings
from casesplit.data.roles import DIARY_FIELDS, LONG_DIARY_FIELDS, REACTION_FILLERS, REACTION_WORDS, Field, names
from casesplit.data.sheet import Sheet, open_grid, sheet_of
from casesplit.data.source import Source
from casesplit.safety.solicited.grading import UNITS, Scale, grade_of

FEVER = "Fever"
KINDS = tuple(REACTION_WORDS)
MAX_QUESTIONS = 1_000
ANSWER_ROLES = ("occurred", "grade", "toxicity_grade", "value", "number")
_DESCRIBING_ROLES = ("reaction", "parameter", "question", "derived", "category", "kind", "unit")
# The words of a name, and the parts of CDISC's test codes, that say what is asked about a reaction.
_ASKED_BY_WORD = {
    **dict.fromkeys(("occurrence", "occurred", "occur", "present", "yn"), "occurrence"),
    **dict.fromkeys(("severity", "sev", "intensity", "grade", "toxgr", "score"), "grade"),
    **dict.fromkeys(("diameter", "diam", "size"), "diameter"),
    **dict.fromkeys(("temperature", "temp"), "temperature"),
}
_KIND_IN_TABLE = {"systemic": "systemic|general", "local": "local|site"}
_MAXIMUM = {"max", "maximum", "highest", "worst"}
_OF_A_TEMPERATURE = set(names("fever body oral axillary rectal tympanic daily morning evening deg degrees in"))
_WORDS = {**REACTION_WORDS, "site": "injection inj vaccination administration site local", "filler": REACTION_FILLERS}
_KIND_OF_WORD = {word: kind for kind, known in _WORDS.items() for word in known.split()}
_KNOWN_WORD = re.compile(f"({'|'.join(sorted(_KIND_OF_WORD, key=len, reverse=True))})")


@dataclass(frozen=True, eq=False)
class Question:
    """The answers in the column `key`, in `rows`, are about `reaction`. `asks` and `unit` are as for `grade_of`."""

    reaction: str
    asks: str
    unit: str = ""
    key: str = ""
    rows: Any = ...  # their positions; in a wide table, all
    kind: str = ""  # local or systemic, if the table says
    is_maximum: bool = False


def question_in(name: str) -> Question:
    """What a heading or a label asks.

    >>> question = question_in("Swelling diameter (cm)")
    >>> question.reaction, question.asks, question.unit
    ('Swelling', 'diameter', 'cm')
    """
    written = words(re.sub(r"(?i)(?<![a-z])in\W*$", "inches", name))
    unit = next((UNITS[word] for word in written if word in UNITS), "")
    asks = next((_ASKED_BY_WORD[word] for word in written if word in _ASKED_BY_WORD), "")
    kept = [word for word in written if word not in {*UNITS, *_ASKED_BY_WORD, *_MAXIMUM}]
    if (asks == "temperature" or unit.startswith("°")) and _OF_A_TEMPERATURE.issuperset(kept):
        return Question(FEVER, "temperature", unit)
    if unit.startswith("°") or asks == "temperature":  # as in "Hepatitis C" and "evening temperature"
        return Question(" ".join(written).capitalize(), asks, unit if asks == "temperature" else "")
    reaction = " ".join(kept or written).capitalize()
    return Question(reaction.removesuffix(" in") if unit else reaction, "diameter" if unit else asks, unit)


def standard_kind(reaction: str) -> str:
    """The kind that its name shows: local, systemic, other for a medicine, or "" if any word is unknown.

    >>> [standard_kind(name) for name in ("Injection site rash", "Jointpains", "Pain medication", "Back pain")]
    ['local', 'systemic', 'other', '']
    """
    name = spelling(reaction)
    if _KNOWN_WORD.sub("", name):
        return ""
    kinds = {_KIND_OF_WORD[word] for word in _KNOWN_WORD.findall(name)} - {"filler"}
    if "other" in kinds:
        return "other"
    if "site" in kinds:
        return "local" if len(kinds) > 1 else ""
    return "systemic" if "systemic" in kinds else "local" if kinds else ""


def is_medicine(reaction: str) -> bool:
    """Whether it is taken or not, and so has no grades."""
    return standard_kind(reaction) == "other"


def read_questions(
    source: Source, extra: Sequence[Field], named: Mapping[str, str], scale: Scale, only: str = ""
) -> tuple[Sheet, list[Question]]:
    """The table, with the `extra` fields too, and its questions; with `only`, just those about that reaction.

    `named` has the kinds that the user gave reactions.
    """
    roles = [*DIARY_FIELDS, *LONG_DIARY_FIELDS, *extra]
    # A mapping to anything but a role renames a reaction's column, as in temperature_c=Temp.
    renamed = {name: heading for name, heading in source.columns.items() if name not in {role.key for role in roles}}
    of_roles = replace(source, columns={key: heading for key, heading in source.columns.items() if key not in renamed})
    grid = open_grid(of_roles, roles)
    matched = match_headings(of_roles, grid.headings, roles)
    is_long = "reaction" in matched or "parameter" in matched
    if not is_long:
        if "grade" in matched:
            raise missing_column(source.label, "reaction", grid.headings)
        roles = [*DIARY_FIELDS, *extra]
    assigned = spoken_for(source, grid.headings, [])
    assigned |= {position for role in roles for position in candidates(role, grid.headings, every=True)}
    spare = {heading: heading for position, heading in enumerate(grid.headings) if heading and position not in assigned}
    if is_long:  # which may still have a column such as temperature_c
        spare = {name: heading for name, heading in spare.items() if standard_kind(question_in(name).reaction)}
    columns = spare | renamed
    fields = [*roles, *(Field(name, "number", repeats=True) for name in columns)]
    sheet = sheet_of(replace(source, columns={**of_roles.columns, **columns}), grid, fields)

    for name in spare:
        reaction = question_in(name).reaction
        known = standard_kind(reaction) or spelling(reaction) in named
        if _is_total(reaction) or (only and reaction != only) or not (known or _could_be_reaction(sheet, name, scale)):
            sheet = sheet.without(name)
    columns = {name: heading for name, heading in columns.items() if name in sheet}
    sheet = _with_owners(sheet, [*columns, *(key for key in ANSWER_ROLES if key in sheet)])
    sheet, questions = _of_rows(sheet, only) if is_long else (sheet, [])
    return sheet, [*questions, *(replace(question_in(name), key=name) for name in columns)]


def _is_total(reaction: str) -> bool:
    """Whether it is the table's own "any local" or "any systemic", which are worked out here."""
    return bool(re.fullmatch(r"Any (local|systemic)( reactions?| events?)?", reaction))


def _could_be_reaction(sheet: Sheet, name: str, scale: Scale) -> bool:
    """Whether a column with an unknown heading mostly holds answers, and not codes that describe each participant."""
    question, cells = question_in(name), sheet.cells[name]
    commonest = cells.drop_nulls().value_counts(sort=True, name=" rows").head(MAX_QUESTIONS)
    grades, answers, others = set(), 0, 0
    for text, rows in zip(as_text(commonest[name]), commonest[" rows"], strict=True):
        grade = None
        with suppress(InputError):
            grade = grade_of(text, question.asks, question.unit, scale)[0]
        if grade is None:
            others += rows
        elif not np.isnan(grade):
            answers += rows
            grades.add(grade)
    if answers <= others:
        return False
    # Sites numbered 1 to 4 never say "none", fill every row, and never change within a participant.
    return 0 in grades or cells.has_nulls() or sheet.cells.select("id", name).n_unique() > sheet.cells["id"].n_unique()


def _blank(cells: pl.Series) -> pl.Series:
    """The cells that are empty or say so. None is not among them, since it is a grade."""
    marks = [mark for mark in NOT_GIVEN if mark != "None"]
    spellings = cells if cells.dtype == pl.String else code_spellings(cells)
    if spellings is None or not spellings.is_in(marks).any():
        return cells.is_null()
    return cells.is_null() | cells.cast(pl.String).is_in(marks)


def _unanswered(sheet: Sheet, answers: Sequence[str]) -> Bools:
    return np.asarray(np.logical_and.reduce([_blank(sheet.cells[key]).to_numpy() for key in answers]))


def _with_owners(sheet: Sheet, answers: Sequence[str]) -> Sheet:
    """Without the rows that have no id, or no dose, and no answer either. An answer with no id is refused."""
    for key in ("id", "dose"):
        if key in sheet and (blank := _blank(sheet.cells[key])).any():
            sheet = sheet.only(~(blank.to_numpy() & _unanswered(sheet, answers)))
    sheet.refuse(_blank(sheet.cells["id"]).to_numpy(), "id", "each answer needs its participant's id")
    return sheet


def _of_rows(sheet: Sheet, only: str) -> tuple[Sheet, list[Question]]:
    """The questions of a long table, and the table without the rows that answer none of them."""
    answers = [key for key in ANSWER_ROLES if key in sheet]
    if not answers:
        sheet.need("grade")
    if "value" in sheet and "number" in sheet:  # AVAL repeats AVALC, in the sponsor's own codes
        value = sheet.text("value")
        sheet = sheet.filling("value", sheet.text("number").zip_with(_blank(value), value))
        answers.remove("number")
    described = [key for key in _DESCRIBING_ROLES if key in sheet]
    groups = sheet.cells.select(described).with_row_index("rows").group_by(described).agg("rows")
    if groups.height > MAX_QUESTIONS:
        raise InputError(f"{sheet.source.label} has {groups.height:,} kinds of row; the limit is {MAX_QUESTIONS:,}")
    groups = groups.sort(pl.col("rows").list.first())
    labels = [
        {key: str(label) for key, label in group.items() if label is not None and str(label) not in NOT_GIVEN}
        for group in groups.select(described).to_dicts()
    ]
    categories = {each.get("category", "") for each in labels}
    solicited = {category for category in categories if re.search(r"(?i)react|\bsolicited", category)}
    positions = [rows.to_numpy().astype(np.int64) for rows in groups["rows"]]
    asked = [replace(_question_of(each), rows=rows) for each, rows in zip(labels, positions, strict=True)]
    daily = {(question.reaction, question.asks) for question in asked if not question.is_maximum}

    kept, other = np.ones(len(sheet), dtype=bool), {}
    questions = []
    for each, question in zip(labels, asked, strict=True):
        if _is_total(question.reaction) or (question.is_maximum and (question.reaction, question.asks) in daily):
            kept[question.rows] = False  # worked out here, from the days in the window
        elif only and question.reaction != only:
            kept[question.rows] = False
        elif solicited and "category" in each and each["category"] not in solicited and not question.kind:
            other[each["category"]] = kept[question.rows] = False
        elif "question" in each and not question.asks:  # such as the number of episodes, which is no grade
            other[each["question"]] = kept[question.rows] = False
        elif not question.reaction:
            kept[question.rows] = False
            blank = sheet.only(np.isin(np.arange(len(sheet)), question.rows))
            blank.refuse(~_unanswered(blank, answers), answers[0], "its row names no reaction")
        else:
            questions += [_in_column(question, key, sheet) for key in answers]
    if kept.all():
        return sheet, questions
    if other:
        sheet = sheet.noting(f"Left out as no grade of a solicited reaction: the rows of {quoted_list(list(other))}.")
    place = np.cumsum(kept) - 1
    return sheet.only(kept), [replace(question, rows=place[question.rows]) for question in questions]


def _question_of(labels: Mapping[str, str]) -> Question:
    """What the rows with these labels ask. Derived rows of ADFACE may have nothing but PARAM."""
    parameter, code = labels.get("parameter", ""), labels.get("question", "").casefold()
    in_parameter = question_in(parameter)
    # The reaction comes first in "Redness maximum diameter deltoid muscle left".
    stem = re.split(rf"(?i)(?<=\w)\W+(?:{'|'.join([*_ASKED_BY_WORD, *_MAXIMUM])})\b", parameter)[0]
    question = question_in(labels.get("reaction") or stem)
    unit = question_in(f"temperature {labels.get('unit', '')}").unit or question_in(labels.get("unit", "")).unit
    unit = unit or question.unit or in_parameter.unit
    asks = next((asks for word, asks in _ASKED_BY_WORD.items() if word in code), "")
    if not code:
        asks = question.asks or in_parameter.asks
    headings = f"{labels.get('kind', '')} {labels.get('category', '')}".casefold()
    kind = next((kind for kind, pattern in _KIND_IN_TABLE.items() if re.search(pattern, headings)), "")
    is_maximum = "max" in code or "max" in labels.get("derived", "").casefold() or bool(_MAXIMUM & {*words(parameter)})
    unit = "" if asks in ("occurrence", "grade") else unit
    return Question(question.reaction, asks, unit, kind=kind, is_maximum=is_maximum)


def _in_column(question: Question, key: str, sheet: Sheet) -> Question:
    """The question as one of a long table's columns of answers has it. Beside a grade, a value is a measurement."""
    if key == "occurred":
        return replace(question, key=key, asks="occurrence", unit="")
    if key in ("grade", "toxicity_grade"):
        has_values = "value" in sheet or "number" in sheet
        return replace(question, key=key, asks="grade", unit="") if has_values else replace(question, key=key)
    in_heading = question_in(sheet.headings[key])
    if not question.asks and ("grade" in sheet or in_heading.asks):
        question = replace(question, asks="temperature" if question.reaction == FEVER else "diameter")
    return replace(question, key=key, unit=question.unit or (in_heading.unit if question.asks == "diameter" else ""))


def named_kinds(local: Sequence[str], systemic: Sequence[str], other: Sequence[str]) -> dict[str, str]:
    """The kind that the user gave each reaction, by the `spelling` of its name. Its heading names it as well."""
    named: dict[str, str] = {}
    for kind, reactions in zip(KINDS, (local, systemic, other), strict=True):
        for name in reactions:
            if named.setdefault(spelling(question_in(name).reaction), kind) != kind:
                raise InputError(f"{quoted(name)} is named as two kinds of reaction", field=kind)
    return named


def kinds_of(questions: Sequence[Question], named: Mapping[str, str], label: str) -> dict[str, str]:
    """Each reaction's kind, local ones first: as the user says, or else the table, or else its name."""
    in_table = {question.reaction: question.kind for question in questions if question.kind}
    kinds = {}
    for reaction in dict.fromkeys(question.reaction for question in questions):
        standard = standard_kind(reaction)
        usual = standard if standard == "other" else in_table.get(reaction, standard)
        kinds[reaction] = named.get(spelling(reaction), usual)
    for name, kind in named.items():
        if name not in map(spelling, kinds):
            raise InputError(f"{label} has no reaction {quoted(name)}", f"it has {quoted_list(list(kinds), 20)}", kind)
    if unknown := [reaction for reaction, kind in kinds.items() if not kind]:
        ways = f"{option('local', unknown[:1])} or {option('systemic', unknown[:1])}"
        remedy = f"say {ways}; or {option('other', unknown[:1])} to show it outside both"
        if columns := [question.key for question in questions if question.reaction in unknown and question.rows is ...]:
            remedy += f". For what is no reaction, say {option('ignore', columns)}"
        problem = f"{label} has {counted(len(unknown), 'reaction')} that could be local or systemic"
        raise InputError(f"{problem}: {quoted_list(unknown, 20)}", remedy, "local")
    return dict(sorted(kinds.items(), key=lambda item: KINDS.index(item[1])))

"""The arrangement of a report: its numbering, the user's changes to its tables and figures, and its appendix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from casesplit.core.content import Detail
from casesplit.core.errors import InputError, quoted, quoted_list
from casesplit.core.table import Table
from casesplit.reports.document import Block, Figure, Heading, Paragraph, label_of

APPENDIX = "Appendix: supplementary tables and notes"


def numbered(blocks: Sequence[Block], prefix: str = "") -> list[Block]:
    """The blocks, with tables and figures each numbered from 1 after the prefix. Details wait for the appendix."""
    counts = {Table: 0, Figure: 0}
    result: list[Block] = []
    for block in blocks:
        if isinstance(block, Table | Figure) and not _is_detail(block):
            counts[type(block)] += 1
            block = replace(block, number=f"{prefix}{counts[type(block)]}")
        result.append(block)
    return result


def in_body(block: Block) -> Block:
    """The block, to be printed where it stands even if a screen treats it as a detail."""
    if isinstance(block, Table):
        return replace(block, detail=False)
    return replace(block, text=str(block.text)) if isinstance(block, Paragraph) else block


def _is_detail(block: Block) -> bool:
    if isinstance(block, Paragraph):
        return isinstance(block.text, Detail)
    return isinstance(block, Table) and block.detail


def _with_appendix_numbers(blocks: Sequence[Block]) -> list[Block]:
    """The blocks, with the tables that will go to the appendix numbered A.1, A.2 and so on."""
    places = count(1)
    return [
        replace(block, number=f"A.{next(places)}") if isinstance(block, Table) and block.detail else block
        for block in blocks
    ]


def arranged(
    blocks: Sequence[Block],
    ending: Sequence[Block] = (),
    *,
    numbers: Mapping[str, str],
    titles: Mapping[str, str],
    drop: Sequence[str],
) -> list[Block]:
    """The body, an appendix of its details, and the ending, with the user's numbers, titles and omissions.

    Every table is numbered first, so that no number changes when another is dropped.
    """
    kept = list(_customised(_with_appendix_numbers(blocks), numbers, titles, drop))
    body = [block for block in kept if not _is_detail(block)]
    tables = [block for block in kept if _is_detail(block) and isinstance(block, Table)]
    notes = [block for block in kept if _is_detail(block) and isinstance(block, Paragraph)]
    appendix: list[Block] = [Heading(APPENDIX), *tables, Heading("Notes", 2), *notes]
    return _without_empty_sections([*body, *appendix, *_customised(ending, numbers, titles, drop)])


def _spelling(name: str) -> str:
    """A label or a title as it is compared, whatever its capitals and spacing."""
    return " ".join(name.casefold().split())


def _names_of(block: Table | Figure) -> set[str]:
    """What `drop` may call it: its label, or its title with or without the name of an endpoint in front."""
    names = [label_of(block) if block.number else "", block.title, block.title.rpartition(": ")[2]]
    return {_spelling(name) for name in names if name}


def _customised(
    blocks: Sequence[Block], numbers: Mapping[str, str], titles: Mapping[str, str], drop: Sequence[str]
) -> Iterator[Block]:
    """`numbers` and `titles` name a table or figure by its default label, such as "Table 2"."""
    number_of = {_spelling(label): number for label, number in numbers.items()}
    title_of = {_spelling(label): title for label, title in titles.items()}
    dropped = set(map(_spelling, drop))
    for block in blocks:
        if not isinstance(block, Table | Figure):
            yield block
        elif dropped.isdisjoint(_names_of(block)):
            label = _spelling(label_of(block))
            yield replace(block, number=number_of.get(label, block.number), title=title_of.get(label, block.title))


def _without_empty_sections(blocks: Sequence[Block]) -> list[Block]:
    """The blocks, less each heading that has nothing under it."""
    kept: list[Block] = []  # from the end, so that a section whose subsections are all empty goes too
    for block in reversed(blocks):
        is_empty = isinstance(block, Heading) and (
            not kept or (isinstance(kept[-1], Heading) and kept[-1].level <= block.level)
        )
        if not is_empty:
            kept.append(block)
    return kept[::-1]


def check_names(
    blocks: Sequence[Block], *, numbers: Mapping[str, str], titles: Mapping[str, str], drop: Sequence[str]
) -> None:
    """Refuse a name that matches no table or figure, and a number that two would share."""
    shown = [block for block in _with_appendix_numbers(blocks) if isinstance(block, Table | Figure)]
    labels = [label_of(block) for block in shown if block.number]
    known_labels, known_names = set(map(_spelling, labels)), {name for block in shown for name in _names_of(block)}
    checks = [("numbers", numbers, known_labels), ("titles", titles, known_labels), ("drop", drop, known_names)]
    for key, names, known in checks:
        if unknown := [name for name in names if _spelling(name) not in known]:
            remedy = f"it has {quoted_list(labels, 30)}" if labels else "it has no numbered table or figure"
            raise InputError(f"the report has no {quoted(unknown[0])}", remedy, key)
    renumbered = _customised(shown, numbers, {}, drop)
    new_labels = [label_of(block) for block in renumbered if isinstance(block, Table | Figure) and block.number]
    if twice := [label for label in new_labels if new_labels.count(label) > 1]:
        raise InputError(f"two would be called {quoted(twice[0])}", "give each its own number", "numbers")

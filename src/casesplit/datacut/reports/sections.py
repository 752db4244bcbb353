"""The part of a report that a section of the plan gives, such as adverse events or immunogenicity.

A study report needs all of these tables, so none goes to the appendix.
"""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase

from casesplit.core.result import Result
from casesplit.core.table import Table
from casesplit.datacut.sections.interface import ByArm
from casesplit.reports import sections
from casesplit.reports.arrangement import in_body, numbered
from casesplit.reports.document import Block, Figure, Paragraph


def pooled(result: Result, number: str) -> list[Block]:
    """The open report's tables. Their numbers begin with `number`, such as "7."."""
    blocks: list[Block] = [Paragraph(result.summary()), *result.tables(), *sections.notes(result)]
    return numbered(list(map(in_body, blocks)), number)


def by_arm(shown: ByArm, number: str) -> list[Block]:
    """Each comparison has the pooled tables' numbers, with a letter if there are several. Further tables follow."""
    blocks: list[Block] = [Paragraph(shown.standing, "lead")] if shown.standing else []
    blocks += [Paragraph(shown.lead)] if shown.lead else []
    tables = {arm: list(map(in_body, result.tables())) for arm, result in shown.comparisons.items()}
    for place, (arm, result) in enumerate(shown.comparisons.items()):
        part = numbered([Paragraph(result.summary()), *sections.figures(result, shown.charts), *tables[arm]], number)
        blocks += _lettered(part, arm, place) if len(shown.comparisons) > 1 else part
    for place, table in enumerate(shown.further, start=1 + max(map(len, tables.values()), default=0)):
        blocks.append(replace(table, number=f"{number}{place}"))
    blocks += dict.fromkeys(note for result in shown.comparisons.values() for note in sections.notes(result))
    return list(map(in_body, blocks))


def letter(place: int) -> str:
    """The letter for a place that counts from 0: a to z, and then aa, bb and so on."""
    return ascii_lowercase[place % 26] * (1 + place // 26)


def _lettered(blocks: Sequence[Block], arm: str, place: int) -> list[Block]:
    return [
        sections.within(arm, replace(block, number=block.number + letter(place)))
        if isinstance(block, Table | Figure)
        else block
        for block in blocks
    ]

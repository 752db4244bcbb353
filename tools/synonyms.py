"""Print the table of synonyms in `casesplit.data.roles` into docs/reference/headings.md, below its introduction."""

from collections.abc import Iterable
from pathlib import Path

from casesplit.data.roles import REACTION_WORDS, ROLES, TIME_UNITS, WORDS

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "headings.md"
MARK = "<!-- The rest is written by make docs. -->\n"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def current(text: str) -> str:
    lines = []
    lists = {"Words within a heading": WORDS, "Units of time": TIME_UNITS, "Kinds of reaction": REACTION_WORDS}
    for title, words in lists.items():
        lines += ["", f"## {title}", "", "| Word | Synonyms |", "|---|---|"]
        lines += [f"| `{word}` | {listed(synonyms.split())} |" for word, synonyms in words.items()]
    for title, fields in ROLES.items():
        lines += ["", f"## {title}", "", "| Role | CDISC names, in order | Synonyms |", "|---|---|---|"]
        for field in fields:
            synonyms = listed(name for name in field.synonyms if name != field.key)
            mark = " ‡" if field.several else " †" if field.ranked else ""
            lines.append(f"| `{field.key}`{mark} | {listed(field.cdisc)} | {synonyms} |")
    return text.partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text("utf-8")), "utf-8")

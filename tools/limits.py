"""Bring the numbers in docs/reference/limits.md up to date. Each is followed by a comment that names its constant."""

import re
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "limits.md"
CITED = re.compile(r"[\d,]+<!--([\w.]+)\.(\w+)-->")


def current(text: str) -> str:
    def value(cited: re.Match[str]) -> str:
        return f"{getattr(import_module(f'casesplit.{cited[1]}'), cited[2]):,.0f}<!--{cited[1]}.{cited[2]}-->"

    return CITED.sub(value, text)


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text("utf-8")), "utf-8")

from pathlib import Path

import pytest

import casesplit as cs
from casesplit.plan.file import template_text
from casesplit.plan.plan import parse_plan

PAGE = (Path(__file__).parents[2] / "docs" / "reference" / "protocols.md").read_text("utf-8")


def figures(template):
    """The end of the template's row in the manual."""
    written = cs.design(parse_plan(template_text(template)), savings=True)
    best = written.alternatives["optimal"]
    cases = (", ".join(f"{value:.0f}" for value in design.hypotheses.expected_cases) for design in (written, best))
    saving = 1 - best.mean_cases / written.mean_cases
    return f"| {written.alpha:.4f} | {written.power:.1%} | {' | '.join(cases)} | {saving:.0%} |"


@pytest.mark.parametrize("template", ["pfizer", "cove", "herald", "ensemble", "renoir", "solidarity", "rv144"])
def test_the_manuals_table_is_current(template):
    (row,) = (line for line in PAGE.splitlines() if line.startswith(f"| `{template}` |"))
    assert row.endswith(figures(template))

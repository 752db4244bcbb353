"""The plans that can be opened as examples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import resources

from casesplit.core.examples import example
from casesplit.planning.plan_file import TEMPLATES, template_text

OPENING = "pfizer-calendar"
SYNTHETIC = "synthetic-running"
WHOLE_TRIAL = "whole-trial"
_LABELS = {"fixed": "One look", "spending": "Alpha spending", "optimal": "Fewest expected cases"}
_STARTER = resources.files("casesplit.trial") / "synthetic.toml"


@dataclass(frozen=True, eq=False)
class ExamplePlan:
    label: str
    read: Callable[[], str]

    @cached_property
    def text(self) -> str:
        return self.read()


def example_text(name: str) -> str:
    return example(name).read_text("utf-8")


EXAMPLE_PLANS = {
    OPENING: ExamplePlan("Pfizer/BioNTech", partial(example_text, "pfizer-calendar.toml")),
    SYNTHETIC: ExamplePlan("A synthetic trial under way", lambda: 'target_ve = "60%"\nlooks = [50, 100, 155]\n'),
    WHOLE_TRIAL: ExamplePlan("A whole synthetic trial", partial(_STARTER.read_text, "utf-8")),
    "regions": ExamplePlan("Regions and seasons", partial(example_text, "regions.toml")),
    **{
        name: ExamplePlan(_LABELS.get(name, f"Template {name}"), partial(template_text, name))
        for name in TEMPLATES
        if name != "pfizer"
    },
}

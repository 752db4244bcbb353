"""The fields of the plan's form, as the library's models declare its keys, and what a change of one does."""

import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from casesplit.core.errors import InputError
from casesplit.core.percent import as_typed
from casesplit.priors.base import Prior
from casesplit.web import fields
from casesplit.web.fields import Button, FormField, Group, label_of
from casesplit.web.plan.model import OVERRIDES, PLAN_KEYS, WHOLE_PLAN
from casesplit.web.plan.text import KeyPath, dotted, keys_of, shown, value_at, with_value, without

# The keys of the plan's fields start with this, and go on as the library's messages name them.
PLAN = "plan:"
PLAN_TEXT = "plan"
RULE = "rule"
MOST_ROWS = 20  # a longer list is easier to read as text
_PRIORS = "Design priors"
_TITLES = {
    "Hypotheses": ("target_ve", "null_ve", "alpha", "power", "ratio"),
    "Interim and final analyses": ("looks", "timing"),
    _PRIORS: ("design_prior", "assurance"),
}
# Sections that are shown unfolded, each with its keys that are; a rule's own keys are too, unless seldom used.
_FIRST = {
    "study": ("title",),
    "success": (),
    "futility": ("at",),
    "enrolment": ("participants", "months"),
    "incidence": ("control_rate", "dropout_rate", "lag_days"),
}
_FIRST_WITHIN: dict[str, tuple[str, ...]] = {
    "data": ("table", "adsl", "arm", "vaccine", "control", "dose", "onset", "end", "lag"),
    "surveillance": ("max_cases", "ratio", "max_expected", "rate", "alpha", "risk_ratio", "power", "rule"),
    "reactions": ("table", "adsl", "scale", "days"),
    "immunogenicity": ("table", "adsl", "margin", "response_margin", "lloq"),
}
_ENDPOINTS = "endpoints"
_SELDOM = ("statistic", "calculation", "spending_time")
_LABELS = {"at": "At analyses", "below": "Stop below", "count": "Cases counted in", "ratio": "Allocation ratio"}
_LABELS |= {"design_prior": "Design priors", "surveillance.ratio": "Ratio of the windows", "alpha": "One-sided alpha"}
_USUAL_RULES = ("spending", "posterior", "optimal")
_PERCENTS = ("null_ve", "alpha", "power")

Model: typing.TypeAlias = type[BaseModel]
_OPTIMAL = "optimal"


@dataclass(frozen=True)
class Shape:
    """What a key may hold. Several `models` are a choice of rules."""

    models: tuple[Model, ...]
    is_list: bool
    scalars: frozenset[Any]
    literals: tuple[Any, ...]
    is_lone: bool  # it may be a single value

    def value(self, text: str) -> Any:
        """Text that cannot be read is kept as it is, so that the plan is refused on every page until it is mended."""
        try:
            return self.read(text)
        except InputError:
            return text

    def read(self, text: str) -> Any:
        if not text:
            return None
        if bool in self.scalars:
            return text == "true"
        if self.scalars & {dict, Mapping}:
            return fields.parse_inline_table(text) if "=" in text else fields.parse_names(text)
        if self.scalars == {str}:
            names = fields.parse_names(text) if self.is_list else [text]
            return names[0] if self.is_lone and len(names) == 1 else names
        if self.is_list and self.scalars <= {int, float, str, type(None)}:
            items = [fields.parse_value(item) for item in fields.parse_items(text)]
            return items[0] if self.is_lone and len(items) == 1 and not text.endswith((",", "]")) else items
        return fields.parse_value(text)


@dataclass(frozen=True, eq=False, kw_only=True)
class PlanField(FormField):
    """The keys in `also` name the same file as this one, and take a newer export with it."""

    path: KeyPath
    shape: Shape
    also: tuple[KeyPath, ...] = ()

    @property
    def chooses_rule(self) -> bool:
        """Whether it decides which other keys its section has."""
        return bool(self.shape.models)

    def value(self, text: str) -> Any:
        if self.widget not in ("ticks", "lines"):
            return self.shape.value(text.strip())
        items = text.splitlines() if self.widget == "ticks" else fields.parse_lines(text)
        return items[0] if len(items) == 1 and self.shape.is_lone else items or None

    def text(self, keys: Mapping[str, Any]) -> str:
        value = value_at(keys, self.path)
        if self.widget in ("ticks", "lines"):
            return "\n".join(map(shown, value if isinstance(value, list) else [value]))
        if self.shape.scalars == {str}:
            return shown([value] if self.shape.is_list and isinstance(value, str) else value)
        # One analysis at 50 cases is not 50 analyses.
        is_list_of_one = self.shape.is_lone and isinstance(value, list) and len(value) == 1
        return f"[{shown(value)}]" if is_list_of_one else shown(value)


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(typing.get_args(annotation)[0])
    elif origin in (typing.Union, types.UnionType):
        for member in typing.get_args(annotation):
            yield from _alternatives(member)
    elif annotation is not type(None):
        yield annotation


@cache
def shape_of(model: Model, key: str) -> Shape:
    members = list(_alternatives(model.model_fields[key].annotation))
    lists = [member for member in members if typing.get_origin(member) in (tuple, list, Sequence)]
    lone = [member for member in members if member not in lists]
    every = [*lone, *(item for member in lists for item in _alternatives(typing.get_args(member)[0]))]
    literals = [member for member in every if typing.get_origin(member) is Literal]
    models = [member for member in every if isinstance(member, type) and issubclass(member, BaseModel)]
    return Shape(
        tuple(models),
        bool(lists),
        frozenset(typing.get_origin(member) or member for member in every if member not in (*literals, *models)),
        tuple(value for member in literals for value in typing.get_args(member)),
        bool(lone) or float in every,
    )


def rules_of(shape: Shape) -> dict[str, Model]:
    """The model for each value of `rule`; none for a section whose keys are always the same."""
    rules = shape.models if len(shape.models) > 1 else ()
    return {name: model for model in rules for name in shape_of(model, RULE).literals}


def plan_groups(text: str, wanted: Sequence[str] = PLAN_KEYS) -> list[Group]:
    """The groups for the `wanted` top-level keys, as far as the plan's rules and lists now reach."""
    model, keys = WHOLE_PLAN, keys_of(text)
    if keys is None:
        return []
    plain = {name: _field(model, (name,)) for name in wanted if not shape_of(model, name).models}
    # The design priors are folded away, except on the page that is about them.
    about_priors = bool(wanted) and wanted[0] in _TITLES[_PRIORS]
    titled = [
        Group(title, title, [plain.pop(name) for name in names if name in plain], title == _PRIORS and not about_priors)
        for title, names in _TITLES.items()
    ]
    sections = [_section(model, (name,), keys) for name in wanted if shape_of(model, name).models]
    sections = [replace(group, folded=False) if list(wanted) == [group.key] else group for group in sections]
    more = Group("more:plan", "More keys of the plan", list(plain.values()), folded=True)
    groups = sorted([*titled, more, *sections], key=lambda group: (group.folded, group.key not in ("study", _PRIORS)))
    return [group for group in groups if group.fields or group.groups or group.buttons or group.note]


def _section(parent: Model, path: KeyPath, keys: Mapping[str, Any]) -> Group:
    name = str(path[-1])
    shape, info = shape_of(parent, name), parent.model_fields[name]
    title = info.title or label_of(name)
    if not shape.is_list:
        return _table(shape, path, keys, title, info)
    rows = value_at(keys, path)
    count = len(rows) if isinstance(rows, list) else 0
    if count > MOST_ROWS:
        return Group(dotted(path), title, [], folded=True, note=f"Edit these {count:,} rows in the plan's text.")
    groups = [
        replace(
            _table(shape, (*path, row), keys, f"{title}: {value_at(keys, (*path, row, 'name')) or row + 1}", info),
            buttons=[Button("Remove this row", {"do": "remove_row", "path": [*path, row]})],
        )
        for row in range(count)
    ]
    adding = Button(f"Add a row to {title.lower()}", {"do": "add_row", "path": path})
    return Group(dotted(path), title, [], True, groups, [adding], _help(info))


def _table(shape: Shape, path: KeyPath, keys: Mapping[str, Any], title: str, info: FieldInfo) -> Group:
    model, fields = shape.models[0], []
    first = set(_FIRST.get(dotted(path)) or _FIRST_WITHIN.get(str(path[-1]), tuple(model.model_fields)))
    names = list(model.model_fields)
    if rules := rules_of(shape):
        inherited = value_at(keys, (path[-1], RULE)) if len(path) > 1 else None
        default = inherited or value_at(info.get_default(call_default_factory=True), (RULE,)) or ""
        chosen = rules.get(str(value_at(keys, (*path, RULE)) or default))
        fields = [_rule_field(path, shape, chosen, default, title)]
        model = chosen or model
        names = [name for name in model.model_fields if name != RULE] if chosen else []
        common = set.intersection(*(set(each.model_fields) for each in rules.values()))
        first = {*_FIRST.get(dotted(path), ()), *(name for name in names if name not in {*common, *_SELDOM})}
        if chosen and chosen is rules.get("posterior"):
            first.add("prior")
    if path[0] == _ENDPOINTS and len(path) == 2:
        return _endpoint(model, path, keys, title)
    plain = [name for name in names if not shape_of(model, name).models]
    fields += [_field(model, (*path, name)) for name in plain if name in first]
    rest = [_field(model, (*path, name)) for name in plain if name not in first]
    groups = [_section(model, (*path, name), keys) for name in names if name not in plain]
    if rest or (groups and dotted(path) in _FIRST):
        groups = [Group(f"more:{dotted(path)}", f"More on {title.lower()}", rest, folded=True, groups=groups)]
    return Group(dotted(path), title, fields, dotted(path) not in _FIRST, groups)


def _endpoint(model: Model, path: KeyPath, keys: Mapping[str, Any], title: str) -> Group:
    place_in_trial = [_field(model, (*path, name)) for name in model.model_fields if name not in OVERRIDES]
    names = [name for name in PLAN_KEYS if name in OVERRIDES]
    plain = [_field(model, (*path, name)) for name in names if not shape_of(model, name).models]
    sections = [_section(model, (*path, name), keys) for name in names if shape_of(model, name).models]
    alone = Group(f"alone:{dotted(path)}", "For this endpoint alone", plain, groups=sections, is_spare=True)
    return Group(dotted(path), title, place_in_trial, True, [_inheriting(alone, keys)])


def _inheriting(group: Group, keys: Mapping[str, Any]) -> Group:
    """An endpoint's empty field has the value at the top of the plan."""
    fields = [
        replace(each, required=False, placeholder=shown(value_at(keys, each.path[2:])) or each.placeholder)
        for each in group.fields
        if isinstance(each, PlanField)
    ]
    return replace(group, fields=fields, groups=[_inheriting(inner, keys) for inner in group.groups])


def _rule_field(path: KeyPath, shape: Shape, chosen: Model | None, default: str, title: str) -> PlanField:
    said = (chosen.__doc__ or "") if chosen else "Choose one to add it."
    return PlanField(
        PLAN + dotted((*path, RULE)),
        f"{title} rule",
        " ".join(said.split("\n\n")[0].replace("`", "").split()),
        "choice",
        placeholder=default or "None",
        choices={name: name for name in rules_of(shape)},
        suggestions=_USUAL_RULES if path == ("success",) else (),
        path=(*path, RULE),
        shape=replace(shape, scalars=frozenset({str})),
    )


def _field(model: Model, path: KeyPath) -> PlanField:
    name = str(path[-1])
    shape, info = shape_of(model, name), model.model_fields[name]
    default = None if info.is_required() else info.get_default(call_default_factory=True)
    choices = shape.literals if not shape.scalars and not shape.is_list else ()
    is_flag = bool in shape.scalars
    is_priors = shape.is_list and Prior in shape.scalars  # a prior holds commas, so each has a line
    # A box that is not ticked says nothing, which will not do where the key is otherwise true.
    if is_flag and (default is True or path[0] == _ENDPOINTS):
        choices = ("true", "false")
    return PlanField(
        PLAN + dotted(path),
        _LABELS.get(dotted(path)) or info.title or _LABELS.get(name) or label_of(name),
        _help(info),
        "choice" if choices else "flag" if is_flag else "lines" if is_priors else "text",
        required=info.is_required(),
        half=not shape.is_list and bool(shape.scalars & {int, float}),
        placeholder="One on each line" if is_priors else _default_text(name, default),
        choices={str(value): str(value) for value in choices},
        path=path,
        shape=shape,
    )


def _default_text(name: str, default: Any) -> str:
    if isinstance(default, float):
        return as_typed(default) if name in _PERCENTS else f"{default:g}"
    return shown(default) if isinstance(default, str | int) else ""


def _help(info: FieldInfo) -> str:
    return (info.description or "").replace("`", "")


def edited(text: str, field: PlanField, typed: str, example: Mapping[str, Any]) -> str:
    """`example` holds the keys of the example that the plan was begun from, if any."""
    value = field.value(typed)
    if field.chooses_rule:
        return _with_rule(text, field, value)
    changed = text
    for path in (field.path, *(field.also if value else ())):
        changed = with_value(changed, path, value)
    if field.path[-1] == "looks":
        return _for_other_looks(changed, field.path[:-1], value_at(keys_of(text), field.path), value, example)
    return changed


def _with_rule(text: str, field: PlanField, rule: str | None) -> str:
    section, model = field.path[:-1], rules_of(field.shape).get(rule or "")
    old = value_at(keys_of(text), section)
    if model is None:
        return without(text, section)
    text = with_value(text, field.path, rule)
    for key, value in old.items() if isinstance(old, dict) else ():
        # A function's name means something to one family of rules only.
        is_foreign = key in ("function", "parameter") and rule != old.get(RULE, rule)
        if key not in model.model_fields or (is_foreign and value is not None):
            text = without(text, (*section, key))
    futility = (*section[:-1], "futility")
    given = value_at(keys_of(text), (*futility, RULE))
    # The optimal rule sets both boundaries, so no other futility rule goes with it, nor it with another.
    if section[-1] == "success" and given and (given == _OPTIMAL) != (rule == _OPTIMAL):
        text = without(text, futility)
    return text


def _for_other_looks(text: str, where: KeyPath, before: Any, after: Any, example: Mapping[str, Any]) -> str:
    """The analyses named for futility go if they were the example's, or if they only said "each interim"."""
    if _count(before) == _count(after):
        return text
    path = (*where, "futility", "at")
    at = value_at(keys_of(text), path)
    is_each = isinstance(count := _count(before), int) and at == list(range(1, count))
    return without(text, path) if is_each or at == value_at(example, path) else text


def _count(looks: Any) -> Any:
    return len(looks) if isinstance(looks, Sequence) and not isinstance(looks, str) else looks

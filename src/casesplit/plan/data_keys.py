"""The sections that name data: their keys checked against `data.settings`, and worded as a plan gives them."""

import datetime
import json
from collections.abc import Iterator, Mapping
from typing import Any

from casesplit.core.errors import InputError, quoted, suggestion
from casesplit.core.options import declared
from casesplit.data.settings import SECTION_SETTINGS
from casesplit.plan.endpoint import EndpointPlan

FILE_KEYS = {section: settings.FILES for section, settings in SECTION_SETTINGS.items()}
SET_ELSEWHERE = {
    "cut": "each run gives its own cut",
    "cut_at_case": "each run gives its own cut",
    "plan": "remove it",
    "look_dates": "the record of the trial keeps its analyses",
    "looks_taken": "the record of the trial keeps its analyses",
    "null": "write null_ve, beside the endpoint's name or at the top of the plan",
    "dosed_from": "write opens under [[arms]]",
    "dosed_to": "write closes under [[arms]]",
    "rehearse": "ask for a rehearsal when the cut is run",
    "names": "write vaccine_label and control_label under [study]",
}
_WANTED: dict[str, tuple[tuple[type, ...], str]] = {
    "flag": ((bool,), "true or false"),
    "number": ((int, float), "a number, without quotation marks"),
    "count": ((int, float), "a whole number, without quotation marks"),
    "duration": ((int, float, str), 'a number of days, or text such as "2 weeks"'),
    "column": ((str,), "a heading in quotation marks"),
    "text": ((str,), "text in quotation marks"),
    "file": ((str,), "a file's name in quotation marks"),
    "by assay": ((int, float, str, Mapping), "a number, or a table such as { H1N1 = 10, B = 20 }"),
    "mapping": ((Mapping,), 'a table such as { id = "SUBJID" }'),
}
_ANY_VALUE = (str, int, float, datetime.date), "one value"


def _kinds(section: str) -> dict[str, tuple[str, bool]]:
    """Each key's kind of value, and whether it takes several."""
    options = declared(SECTION_SETTINGS[section])
    kinds = {name: (option.kind, option.many) for name, option in options.items()}
    return kinds | {"columns": ("mapping", False)} | dict.fromkeys(FILE_KEYS[section], ("file", False))


def mistakes_in(section: str, keys: Mapping[str, Any], path: str) -> Iterator[InputError]:
    """Each unknown key and each value of the wrong type in a section such as [data], which lies at `path`."""
    kinds = _kinds(section) if keys else {}
    for key, value in keys.items():
        field = f"{path}.{key[:60]}"
        if key in SET_ELSEWHERE and key not in kinds:
            yield InputError(f"{field} does not go in a plan", SET_ELSEWHERE[key], field)
        elif key not in kinds and key in EndpointPlan.model_fields:
            yield InputError(f"{field} belongs at the top of the file, above the first [section]", field=field)
        elif key not in kinds:
            yield InputError(f"{field} is not a key", suggestion(key, sorted(kinds)), field)
        else:
            kind, many = kinds[key]
            items = value if many and isinstance(value, list | tuple) else [value]
            types, words = _WANTED.get(kind, _ANY_VALUE)
            if not all(isinstance(item, types) for item in items):
                yield InputError(f"{field} is {quoted(value)}", f"it must be {words}", field)


def as_plan_key(keyword: str, value: object, section: str = "data") -> str:
    """An option as the plan gives it, for the way out of an error."""
    if keyword == "cut":
        return "a cut"
    if isinstance(value, dict):
        pairs = ", ".join(f"{role} = {json.dumps(heading)}" for role, heading in value.items())
        return f"{section}.{keyword} = {{ {pairs} }}"
    if value is None:
        return f"{section}.{keyword}"
    return f"{section}.{keyword} = {json.dumps(value, ensure_ascii=False, default=str)}"

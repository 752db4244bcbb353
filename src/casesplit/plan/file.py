"""A plan's keys as plain data: read from TOML, changed, and written back."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from casesplit.core.errors import InputError, choice, quoted
from casesplit.core.files import decoded

MAX_PLAN_BYTES = 2_000_000
BACKSLASHES = (
    "Within double quotation marks, a backslash starts an escape such as \\t. Write a Windows path with forward "
    "slashes, or in single quotation marks: 'C:\\data\\trial.csv'"
)
_TEMPLATE_FOLDER = Path(__file__).parent / "templates"
TEMPLATES = tuple(sorted(file.stem for file in _TEMPLATE_FOLDER.glob("*.toml")))


def read_keys(path: str | Path) -> dict[str, Any]:
    """The keys of a plan file, unchecked."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"there is no plan file {quoted(path, 200)}", "`casesplit init` writes one")
    if file.stat().st_size > MAX_PLAN_BYTES:
        raise InputError(
            f"{file.name} has {file.stat().st_size:,} bytes", f"the limit for a plan is {MAX_PLAN_BYTES:,}"
        )
    try:
        raw = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file.name} cannot be read: {error.strerror}") from None
    return parse_keys(decoded(raw, file.name), file.name)


def parse_keys(text: str, name: str = "the plan") -> dict[str, Any]:
    """The keys in a TOML text, unchecked. `name` is what a refusal calls it."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        remedy = 'Text and percentages need straight quotation marks, as in "60%", and numbers take no commas'
        line = re.search(r"at line (\d+)", str(error))
        if line and re.search(r'"[^"]*\\', text.split("\n")[int(line[1]) - 1]):
            remedy = BACKSLASHES
        raise InputError(f"{name} is not valid TOML: {error}. {remedy}") from None


def data_path(folder: Path, name: str) -> Path:
    """The file that a plan in `folder` names. A backslash parts folders on every system."""
    if re.search(r"[\x00-\x1f]", name):
        raise InputError(f"the plan names {quoted(name, 200)}. {BACKSLASHES}", field="data.table")
    return folder / Path(name.replace("\\", "/")).expanduser()


def template_text(template: str) -> str:
    return (_TEMPLATE_FOLDER / f"{choice('template', template, TEMPLATES)}.toml").read_text("utf-8")


def with_changes(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`keys` with other values. A section is merged with the old one, unless it names another rule."""
    changed = dict(keys)
    for key, value in changes.items():
        old = changed.get(key)
        if isinstance(old, Mapping) and isinstance(value, Mapping) and value.get("rule") in (None, old.get("rule")):
            changed[key] = {**old, **value}
        else:
            changed[key] = value
    return changed


def as_toml(keys: Mapping[str, Any]) -> str:
    """The text of a plan file. A key that is None is left out."""
    import tomli_w

    try:
        text = tomli_w.dumps(_without_none(keys))
    except TypeError as error:
        raise InputError(f"the plan cannot be written down: {error}", "give text, numbers and lists") from None
    # A list of numbers reads better on one line.
    return re.sub(
        r'(?m)\[\n((?: +(?:[-\d.e]+|"none"),\n)+)\]$', lambda rows: f"[{' '.join(rows[1].split())[:-1]}]", text
    )


def _without_none(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list | tuple) else value

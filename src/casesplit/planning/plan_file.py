"""Plans in TOML files."""

import tomllib
from pathlib import Path

from casesplit.core.errors import InputError, choice, quoted
from casesplit.core.files import written
from casesplit.planning.plan import Plan

MAX_PLAN_BYTES = 2_000_000
TEMPLATES = ("pfizer", "spending", "optimal", "fixed")
_TEMPLATE_FOLDER = Path(__file__).parent / "templates"


def read_plan(path: str | Path) -> Plan:
    import chardet

    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"there is no plan file {quoted(path, 200)}; `casesplit init` writes one")
    if file.stat().st_size > MAX_PLAN_BYTES:
        raise InputError(f"{file.name} has {file.stat().st_size:,} bytes; the limit for a plan is {MAX_PLAN_BYTES:,}")
    try:
        raw = file.read_bytes()
        text = file.read_text(chardet.detect(raw, max_bytes=MAX_PLAN_BYTES)["encoding"] or "utf-8")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{file.name} cannot be read as text: {error}") from None
    return parse_plan(text, file.name)


def parse_plan(text: str, name: str = "the plan") -> Plan:
    try:
        keys = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{name} is not valid TOML: {error}. Text and percentages need straight quotation marks, as in "60%"'
        ) from None
    return Plan(**keys)


def template_text(template: str) -> str:
    return (_TEMPLATE_FOLDER / f"{choice('template', template, TEMPLATES)}.toml").read_text("utf-8")


def init(path: str | Path = "plan.toml", *, template: str = "pfizer") -> Path:
    """Write a commented plan to start from. An existing file is never replaced."""
    text, target = template_text(template), Path(path).expanduser()
    if target.exists() or target.is_symlink():
        raise InputError(f"{path} exists already; choose another name")
    with written(target, [".toml"]) as draft:
        draft.write_text(text, "utf-8")
    return target

"""Options that mean the same in every command."""

import inspect
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from cyclopts import Parameter

from casesplit.core.errors import InputError, quoted, typed_values
from casesplit.core.options import TYPED_KINDS, Option, declared
from casesplit.core.table import printable
from casesplit.data.source import Source

Command: TypeAlias = Callable[..., Any]

_TYPES = {"number": float, "count": int, "path": Path}
_METAVARS = {
    "percent": "PERCENT",
    "column": "COLUMN",
    "code": "CODE",
    "date": "DATE",
    "ratio": "RATIO",
    "duration": "DAYS",
}


def as_flag(keyword: str, value: object) -> str:
    """An option as it is typed on the command line."""
    flag = "--column" if keyword == "columns" else "--" + keyword.replace("_", "-")
    if isinstance(value, dict):
        value = [f"{role}={heading}" for role, heading in value.items()]
    return " ".join([flag, *(shlex.quote(printable(str(item))) for item in typed_values(value))])


def _parameter(option: Option) -> inspect.Parameter:
    """The default is shown, but only the library applies it: the command line passes on just what was typed."""
    kind: Any = _TYPES.get(option.kind, str)
    settings: dict[str, Any] = {"show_default": False, **({"group": option.group} if option.group else {})}
    if option.kind in _METAVARS:
        settings["metavar"] = _METAVARS[option.kind]
    if option.kind == "flag":
        kind = bool
    elif option.kind == "pair":
        kind, settings["metavar"] = tuple[float, float], "VACCINE CONTROL"
    elif option.many:
        kind = tuple[kind, ...]
        # A code is one word whatever it looks like, and the option is repeated for several.
        settings |= {"json_list": False} if option.kind == "code" else {"consume_multiple": True}
    settings["help"] = option.help + (f" Default: {option.default_text}." if option.default_text else "")
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.required else None,
        annotation=Annotated[kind if option.required else kind | None, Parameter(**settings)],
    )


def options_of(function: Callable[..., Any], *, without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Give a command the options that a library function declares. Those that were typed arrive in its `**options`.

    Tables, plans and what the command names in its own signature are left to the command.
    """

    def extend(command: Command) -> Command:
        written_out = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        skip = {*without, *(parameter.name for parameter in written_out)}
        derived = [_parameter(o) for o in declared(function).values() if o.name not in skip and o.kind in TYPED_KINDS]
        last = [parameter for parameter in written_out if parameter.name in ("reading", "output")]
        parameters = [*(parameter for parameter in written_out if parameter not in last), *derived, *last]

        def run(*arguments: Any, **keywords: Any) -> Any:
            return command(*arguments, **keywords)

        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return extend


def _reading(keyword: str, **settings: Any) -> Parameter:
    return Parameter(help=declared(Source)[keyword].help, show_default=False, **settings)


@Parameter(name="*", group="Reading a table")
@dataclass(frozen=True, kw_only=True)
class Reading:
    column: Annotated[tuple[str, ...], _reading("columns", consume_multiple=True, metavar="NAME=HEADING")] = ()
    ignore: Annotated[tuple[str, ...], _reading("ignore", consume_multiple=True, metavar="HEADING")] = ()
    confirm: Annotated[tuple[str, ...], _reading("confirm", consume_multiple=True, metavar="HEADING")] = ()
    sheet: Annotated[str | None, _reading("sheet")] = None
    decimal: Annotated[str | None, _reading("decimal")] = None
    dates: Annotated[str | None, _reading("dates")] = None
    encoding: Annotated[str | None, _reading("encoding")] = None

    def source(self, path: Path) -> Source:
        columns = {}
        for mapping in self.column:
            name, _, heading = mapping.partition("=")
            if not heading.strip():
                raise InputError(f"--column is {quoted(mapping)}", "write NAME=HEADING, such as vaccine_cases=tpos")
            columns[name.strip().replace("-", "_")] = heading.strip()
        return Source(path, columns, **{key: value for key, value in vars(self).items() if key != "column"})


def named_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file by its short name, or by its whole path where short names would clash."""
    short = len({path.stem for path in paths}) == len(paths)
    named = {path.stem if short else str(path): path for path in paths}
    if len(named) < len(paths):
        raise InputError("a file is given twice")
    return named


DEFAULT_READING = Reading()

"""Fields for a table, pasted or uploaded, and for picking its columns. No visitor's text is ever used as a path."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from casesplit.core.errors import InputError
from casesplit.data.source import Source
from casesplit.web.form import Argument, Field, Form
from casesplit.web.mistakes import placed
from casesplit.web.uploads import File

MAX_PASTED = 2_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Document(Field):
    """Text that can be pasted, or else a file. `name` is what the pasted text is called in the command."""

    name: str
    accept: str = ".csv,.tsv,.txt,.xlsx,.xlsm,.parquet,.xpt,.sas7bdat"
    encoding: str = "utf-8-sig"  # with the mark, neither Excel nor the reader has to guess
    widget = "document"

    def file(self, form: Form) -> File | None:
        if token := form.text(f"{self.key}:upload"):
            return form.uploads.find(token)
        # Not stripped: a table copied from a spreadsheet can start with an empty cell.
        text = "".join(form.values.get(self.key, ()))
        if len(text) > MAX_PASTED:
            raise InputError(f"the text has {len(text):,} characters and the limit is {MAX_PASTED:,}; upload a file")
        return File(self.name, text.encode(self.encoding, "replace")) if text.strip() else None

    def path(self, form: Form, file: File) -> Path:
        if isinstance(file.content, Path):
            return file.content
        path = form.scratch / self.name
        path.write_bytes(file.content)
        return path


def command_name(file: File) -> str:
    return f"./{file.name}" if file.name.startswith(("-", "~")) else file.name


@dataclass(frozen=True, eq=False)
class TableFile(Document):
    def reading(self, form: Form) -> dict[str, str]:
        """As on the command line, the sheet is that of the main table alone."""
        given = _given(form, "reading")
        return {key: value for key, value in given.items() if key != "sheet" or self.role == "positional"}

    def read(self, form: Form) -> Argument | None:
        if (file := self.file(form)) is None:
            return None
        reading, columns = self.reading(form), _given(form, "column")
        options = {"columns": columns, **reading} if columns else reading
        name = command_name(file)
        code = ", ".join([repr(name), *(f"{key}={value!r}" for key, value in options.items())])
        source = Source(self.path(form, file), columns, name=file.name, **reading)
        return Argument(source, [name], f"cs.Source({code})" if options else code, file)


@dataclass(frozen=True, eq=False, kw_only=True)
class Records(TableFile):
    """A table too long to paste. Until there is an upload, `example` writes one to practise on."""

    example: Callable[[Path], object] | None = None
    widget = "upload"

    def file(self, form: Form) -> File | None:
        if token := form.text(f"{self.key}:upload"):
            return form.uploads.find(token)
        if self.example is None:
            return None
        if self.name not in form.uploads.examples:
            self.example(draft := form.scratch / self.name)
            form.uploads.examples[self.name] = File(self.name, draft.replace(form.uploads.folder / self.name))
        return form.uploads.examples[self.name]


def _given(form: Form, role: str) -> dict[str, str]:
    return {each.target: form.text(each.key) for each in form.fields() if each.role == role and form.text(each.key)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Picker(Field):
    """One of the headings of the form's tables or, given `within`, one of the values in the column picked there."""

    within: str = ""
    widget = "picker"

    def offers(self, form: Form) -> list[str]:
        heading = form.text(self.within)
        if self.within and not heading:
            return []
        offered = []
        for table in (each for each in form.fields() if isinstance(each, TableFile)):
            file = None
            try:
                if file := table.file(form):
                    source = Source(table.path(form, file), sheet=table.reading(form).get("sheet"), name=file.name)
                    offered += _choices(file, source, heading)
            except InputError as error:
                # The job itself says what is wrong with the table, unless it cannot start without this field.
                if self.required:
                    raise placed(error, form, {file.name if file else "": table.key}) from None
        return list(dict.fromkeys(offered))


@dataclass(frozen=True, eq=False)
class Pickers(Picker):
    widget = "pickers"

    def read(self, form: Form) -> Argument | None:
        return Argument.of(picked) if (picked := [text for text in form.texts(self.key) if text]) else None


def _choices(file: File, source: Source, heading: str) -> list[str]:
    from casesplit.data.codes import column_values
    from casesplit.data.sheet import read_headings

    key = (source.sheet or "", heading)
    if key not in file.choices:
        file.choices[key] = column_values(source, heading, most=50) if heading else read_headings(source)
    return file.choices[key]

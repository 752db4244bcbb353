"""One visitor's files."""

import re
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterable
from dataclasses import dataclass, field
from pathlib import Path

from casesplit.core.errors import InputError
from casesplit.core.table import printable


@dataclass(frozen=True, eq=False)
class File:
    """A file that a job reads. `name` is only ever shown; `choices` remembers what the column pickers found."""

    name: str
    content: bytes | Path
    choices: dict[tuple[str, ...], list[str]] = field(default_factory=dict)

    def read(self) -> bytes:
        return self.content.read_bytes() if isinstance(self.content, Path) else self.content


def too_large(megabytes: int) -> InputError:
    return InputError(f"the file is over the limit of {megabytes:,} MB; use the command line for a file this large")


class Uploads:
    """A private folder, with at most one upload for each field."""

    def __init__(self, root: Path, most_megabytes: int) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=root))
        self.examples: dict[str, File] = {}
        self._most_megabytes = most_megabytes
        self._slots: dict[str, tuple[str, File]] = {}

    async def receive(self, slot: str, name: str, chunks: AsyncIterable[bytes]) -> tuple[str, File]:
        """Store a file, and give the token by which the form refers to it."""
        token = secrets.token_hex(12)
        shown = printable(re.split(r"[/\\]", name)[-1]).strip()[-120:] or "upload"
        path = self.folder / token / (re.sub(r"[^\w.() -]", "_", shown, flags=re.ASCII).strip(". ") or "upload")
        path.parent.mkdir()
        try:
            with path.open("wb") as file:
                async for chunk in chunks:
                    if file.tell() + len(chunk) > self._most_megabytes * 1_000_000:
                        raise too_large(self._most_megabytes)
                    file.write(chunk)
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise
        self.remove(slot)
        self._slots[slot] = token, File(shown, path)
        return self._slots[slot]

    def find(self, token: str) -> File:
        for known, file in list(self._slots.values()):
            if known == token:
                return file
        raise InputError("the uploaded file is no longer here; choose it again")

    def remove(self, slot: str) -> None:
        if slot in self._slots:
            shutil.rmtree(self.folder / self._slots.pop(slot)[0], ignore_errors=True)

    def close(self) -> None:
        self._slots.clear()
        shutil.rmtree(self.folder, ignore_errors=True)

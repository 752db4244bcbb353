"""Run the manual's examples, and put their real output and pictures into its pages.

    python tools/examples.py [PAGE ...]

Each page runs from top to bottom, in a folder that holds only the files of `casesplit.example`.

- A block with `title="NAME"` is saved as that file.
- In a `console` block, each command follows `$ `, and below it goes all that it prints. The commands are `casesplit`,
  `cat FILE`, `head -n N FILE` and `ls FOLDER`.
- A `shell` block has `casesplit` commands that are run without showing what they print.
- A `pycon` block is a doctest.
- `![...](img/NAME.svg)` is the chart that an example saved as NAME.svg.
- `![...](img/NAME.png "FILE.pdf, page N")` is that page of a report. Its words are kept beside it in NAME.txt.

Other blocks, such as `sh` for installing, are not run.
"""

import contextlib
import datetime
import doctest
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import casesplit as cs
from casesplit.cli.app import run

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
CHART = re.compile(r"\]\(([./\w-]*img/[\w-]+\.svg)\)")
REPORT_PAGE = re.compile(r'\]\(([./\w-]*img/[\w-]+\.png) "([^"]+\.pdf), page (\d+)"\)')


def printed_by(command: str, refused: bool = False) -> str:
    """What a command prints. Unless it is meant to be `refused`, it must succeed."""
    match shlex.split(command.replace("\\\n", " ")):
        case ["cat", file]:
            text = Path(file).read_text("utf-8")
        case ["head", "-n", lines, file]:
            text = "\n".join(Path(file).read_text("utf-8").splitlines()[: int(lines)])
        case ["ls", folder]:
            text = "\n".join(sorted(path.name for path in Path(folder).glob("[!.]*")))
        case ["casesplit", *tokens]:
            screen = io.TextIOWrapper(io.BytesIO(), "utf-8")
            with contextlib.redirect_stdout(screen), contextlib.redirect_stderr(screen):
                status = run(tokens)
            screen.seek(0)
            text = screen.read()
            assert status == (2 if refused else 0), f"{command}\n{text}"
        case _:
            raise AssertionError(f"the manual cannot run {command}")
    return "".join(line.rstrip() + "\n" for line in text.rstrip().splitlines())


def with_real_output(text: str) -> str:
    """Run a page's examples in the current folder, and give the page with what they printed."""
    shutil.copytree(cs.example("pfizer.toml").parent, Path.cwd(), dirs_exist_ok=True)
    python_names: dict[str, object] = {}

    def command_and_output(example: re.Match[str]) -> str:
        command, shown = example.groups()
        return f"$ {command}\n{printed_by(command, refused=shown.startswith('casesplit:'))}"

    def run_block(block: re.Match[str]) -> str:
        language, title, body = block.groups()
        assert language != "python", "mark Python examples pycon, so that they run"
        if title:
            Path(title).write_text(body, "utf-8")
        elif language == "console":
            return f"```console\n{COMMAND.sub(command_and_output, body)}```"
        elif language == "shell":
            for command in body.replace("\\\n", " ").splitlines():
                printed_by(command)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(body, python_names, "the page", None, 0)
            failures: list[str] = []
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
            assert not runner.run(test, out=failures.append, clear_globs=False).failed, "".join(failures)
            python_names.update(test.globs)
        return block[0]

    return BLOCK.sub(run_block, text)


def words_on_page(report: str, number: str) -> str:
    """A page's words in alphabetical order, so that any PDF reader gives the same, and without today's date."""
    text = subprocess.check_output(["pdftotext", "-raw", "-f", number, "-l", number, report, "-"], encoding="utf-8")
    return " ".join(sorted(text.replace(datetime.date.today().isoformat(), "").split())) + "\n"


def refresh(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = with_real_output(page.read_text("utf-8"))
        page.write_text(text, "utf-8")
        for link in CHART.findall(text):
            shutil.copyfile(Path(link).name, page.parent / link)
        for link, report, number in REPORT_PAGE.findall(text):
            picture = page.parent / link
            one_page = ["-f", number, "-l", number, "-singlefile"]
            subprocess.run(["pdftoppm", "-png", "-r", "90", *one_page, report, picture.with_suffix("")], check=True)
            picture.with_suffix(".txt").write_text(words_on_page(report, number), "utf-8")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)

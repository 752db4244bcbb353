"""`verify`: a trial's folder checked against its record, and each cut worked out again from the record before it."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from casesplit import __version__
from casesplit.core.errors import InputError
from casesplit.core.options import public
from casesplit.core.prose import capitalised
from casesplit.core.result import Result
from casesplit.core.rounding import counted, listing
from casesplit.core.table import Column, Table
from casesplit.data.questions import unasked
from casesplit.datacut import amendments, due, history
from casesplit.datacut.analysis import RecordedCut, with_counts, with_decisions
from casesplit.datacut.derive import Derivation, derive
from casesplit.datacut.folder import CLOSED_RESULTS, OPEN_RESULTS, RECORD, Folder, filed_name
from casesplit.datacut.inputs import Inputs, checksum
from casesplit.datacut.record import Cut, Record
from casesplit.designs.trial_design import TrialDesign
from casesplit.plan.plan import read_plan

_DECISIONS, _OTHER_VERSION = "Bounds and decisions", "This version's decisions"
_PRINTED_AS = {_DECISIONS: "Boundaries and decisions"}  # the JSON keeps the name that programs read
_SAME = 1e-6  # relative; machines differ in the last places


class Finding(NamedTuple):
    """One check of one cut. `agrees` is None for what could not be checked, or is only for information."""

    cut: str
    check: str
    agrees: bool | None
    detail: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    """Each check of a trial's folder. `agrees` is whether nothing that was checked differs."""

    findings: Sequence[Finding]

    @property
    def unblinded(self) -> bool:
        return False

    @property
    def agrees(self) -> bool:
        return all(finding.agrees is not False for finding in self.findings)

    @property
    def title(self) -> str:
        return "Verification of a trial's folder"

    def summary(self) -> str:
        if wrong := [finding.detail for finding in self.findings if finding.agrees is False]:
            said = ["the folder does not agree", *wrong]
        else:
            cuts = counted(len({finding.cut for finding in self.findings if finding.cut}), "cut")
            said = [f"the folder agrees with its inputs and its record, over {cuts}"]
            if old := [
                finding.cut for finding in self.findings if finding.agrees is None and finding.check == "Inputs"
            ]:
                said.append(f"the data of {listing(old)} have since been replaced, so the recorded counts were used")
        said += [finding.detail for finding in self.findings if finding.check == _OTHER_VERSION]
        return " ".join(f"{capitalised(sentence)}." for sentence in said)

    def rows(self) -> Table:
        data = {key: [getattr(finding, key) for finding in self.findings] for key in Finding._fields}
        columns = [
            Column("Cut", "cut"),
            Column("Check", "check", lambda check: _PRINTED_AS.get(check) or check, text=True),
            Column("Result", ("agrees", "check"), _result, text=True),
        ]
        return Table("Checks", data, [*columns, Column("", "detail")])

    def methods(self) -> Sequence[str]:
        return [
            f"With casesplit {__version__}, the record was checked against its checksum and each file against the "
            "record. Each cut's decisions were recomputed from the earlier record and the cut's recorded counts. If "
            "its data were still available, so were the counts, and any results that this version wrote. "
            "A decision that another version recorded stands, whatever this version would have decided."
        ]

    def fields(self) -> Mapping[str, Any]:
        return {"agrees": self.agrees, "checks": self.rows().records()}


def _result(agrees: bool | None, check: str) -> str:
    if agrees is None:
        return "stands as recorded" if check == _OTHER_VERSION else "not checked"
    return "agrees" if agrees else "DIFFERS"


@public()
def verify(
    folder: str | Path, *, plan: Path | None = None, files: Mapping[str, str | Path] | None = None
) -> Verification:
    """Recompute a trial's folder from its inputs, and say whether it agrees. Nothing is written.

    Args:
        folder: The folder that `run` wrote to.
        plan: The plan file, if it and its data have moved since.
        files: The path of each file that the plan names. No other path is then read.

    Returns:
        Each check of each cut, and whether all of them `agree`. It gives no decision and no figure by arm.

    Examples:
        >>> import tempfile, casesplit as cs
        >>> plan = cs.init(Path(tempfile.mkdtemp(), "trial.toml"), template="trial")
        >>> _ = cs.run(plan, cut="2030-06-01", folder=plan.parent / "cuts", formats="none")
        >>> verify(plan.parent / "cuts").agrees
        True
    """
    trial = Folder(folder)
    if not any((trial.path / name).exists() for name in (RECORD, OPEN_RESULTS, CLOSED_RESULTS)):
        raise InputError(f"{folder} has no record of a trial", "give the folder that run wrote to", "folder")
    try:
        record = trial.record()
    except InputError as error:
        return Verification([Finding("", "Record", False, error.problem)])
    findings = [Finding("", "Record", bool(record.cuts), "" if record.cuts else f"{RECORD} is missing")]
    for cut in record.cuts:
        source = trial.path / cut.plan_file if plan is None else Path(plan).expanduser()
        findings += _checks_of(cut, record, trial.path, source, files)
    return Verification(findings)


def _checks_of(
    cut: Cut, record: Record, folder: Path, source: Path, files: Mapping[str, str | Path] | None
) -> Iterator[Finding]:
    """`source` is the plan file, or for a plan built in Python its folder."""
    cuts, latest = record.cuts_up_to(cut.date), cut is record.cuts[-1]
    design = history.design_at(cut, source if source.is_dir() else source.parent)

    def finding(check: str, fault: str) -> Finding:
        return Finding(str(cut.date), check, not fault, fault)

    yield finding("Files", _changed_files(folder, record, cut, latest=latest))
    if latest and files is None and not source.is_dir():
        yield finding("Plan", _changed_plan(design, cut, source))

    derivation, fault = _data_of(cut, design, files)
    yield finding("Inputs", fault) if latest or not fault else Finding(str(cut.date), "Inputs", None, fault)
    # In format 1, a cut tested just the endpoints that it was asked to.
    asked = cut.model_copy(update={"named": cut.looking, "participants": 0}) if cut.is_format_1 else cut
    if derivation:
        counts = with_counts(design, derivation, cuts[:-1], asked)
    else:
        undecided = {name: at_cut.model_copy(update={"decided": None}) for name, at_cut in cut.endpoints.items()}
        counts = due.with_tests_chosen(design, cuts[:-1], asked.model_copy(update={"endpoints": undecided}))
    again = with_decisions(design, cuts[:-1], counts, record.stop_before(cut.date))

    if cut.version == __version__ and not cut.is_format_1:
        same = _same_values(_decisions_of(cut), _decisions_of(again))
        yield finding(
            _DECISIONS, "" if same else f"the boundaries or decisions of {cut.date} differ when they are recomputed"
        )
        if derivation:
            shown = RecordedCut(design, derivation, cuts, record.stop_before(cut.date))
            yield finding("Results from the inputs", _other_results(folder, shown, again))
        return
    # Another version words its results in its own way. Their checksums have been compared.
    otherwise = _decided_otherwise(cut, again)
    yield Finding(str(cut.date), _OTHER_VERSION, None, otherwise) if otherwise else finding(_DECISIONS, "")
    if derivation:
        same = cut.has_same_cases(again)
        yield finding(
            "Results from the inputs", "" if same else f"the data of {cut.date} do not give the recorded cases"
        )


def _data_of(cut: Cut, design: TrialDesign, files: Mapping[str, str | Path] | None) -> tuple[Derivation | None, str]:
    """The data that a cut read, or else why they cannot be had."""
    try:
        inputs = Inputs(design.plan, files)
        if changed := [name for name, digest in inputs.checksums.items() if digest != cut.inputs.get(name)]:
            return None, f"{listing(changed)} has changed since the cut of {cut.date}"
        with unasked():
            return derive(design.plan, inputs, cut.date, rehearsal=cut.rehearsal), ""
    except InputError as error:
        return None, error.problem


def _decisions_of(cut: Cut) -> dict[str, Any]:
    return {name: asdict(at_cut.decided) for name, at_cut in cut.endpoints.items() if at_cut.decided}


def _decided_otherwise(recorded: Cut, again: Cut) -> str:
    """Where this version, given the record before a cut, would not have made its decision. It does not say how."""
    then, now = _decisions_of(recorded), _decisions_of(again)
    if not (differing := [name for name in then if then[name]["decision"] != now[name]["decision"]]):
        return ""
    return (
        f"this version would have decided otherwise for {listing(differing)} at the cut of {recorded.date}; the "
        "recorded decision stands, and the changelog lists each correction"
    )


def _changed_files(folder: Path, record: Record, cut: Cut, *, latest: bool) -> str:
    written = dict(cut.files)
    for revision in record.revisions:
        if revision.cut == cut.date:
            written |= revision.files
    allowed = {name: {digest} for name, digest in written.items()}
    if latest:
        for name in (OPEN_RESULTS, CLOSED_RESULTS):
            stem = filed_name(name, cut.date).removesuffix(".json")
            allowed[name] = {digest for filed, digest in written.items() if filed.startswith(stem)}
    wrong = [name for name in allowed if not (folder / name).is_file() or checksum(folder / name) not in allowed[name]]
    # Which tables a final report has can tell of the result.
    named = dict.fromkeys("a file in closed/" if name.startswith("closed/tables") else name for name in wrong)
    return f"missing or changed: {listing(list(named))}" if wrong else ""


def _changed_plan(design: TrialDesign, cut: Cut, source: Path) -> str:
    try:
        changed = amendments.changes(design.plan, read_plan(source), cut.columns)
    except InputError as error:
        return error.problem
    return f"{source.name} has changed since, in {listing(changed)}" if changed else ""


def _other_results(folder: Path, shown: RecordedCut, again: Cut) -> str:
    """What the data now give that differs from the record's counts or from the filed results, if anything."""
    cut = shown.entry
    if not _same_values(*(each.model_dump(mode="json")["endpoints"] for each in (cut, again))):
        return f"the data of {cut.date} do not give the recorded counts"
    for name, content in shown.results().items():
        try:
            written = json.loads((folder / filed_name(name, cut.date)).read_bytes())
        except (OSError, ValueError):
            written = None
        if not _same_values(written, json.loads(content)):
            return f"the data do not give {filed_name(name, cut.date)}"
    return ""


def _same_values(one: Any, other: Any) -> bool:
    """Whether two pieces of JSON agree, but for the last places of their numbers."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same_values(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same_values, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_SAME, abs_tol=1e-300)
    return bool(one == other)

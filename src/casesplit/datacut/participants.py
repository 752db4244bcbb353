"""The one list of participants: a row for everyone randomised, from which every analysis selects.

Each fact about a person comes from the first table that gives it: ADSL, the endpoints' tables, and then the ADSL of
[safety]. A column is the one that the plan names, or else the one with a standard heading.
"""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from casesplit.cohorts.records.layout import conditions
from casesplit.core.errors import InputError, quoted
from casesplit.core.options import codes
from casesplit.data.codes import NO, YES, coded
from casesplit.data.columns import numbered_doses, spelling
from casesplit.data.roles import ID_FIELD, SUBJECT_FIELDS, Field
from casesplit.data.sheet import Sheet, read_headings, read_sheet
from casesplit.data.source import Source
from casesplit.plan.plan import Plan

NO_ARM = "Arm not recorded"
STANDARD_SETS = {
    "ITTFL": "Intention-to-treat set",
    "MITTFL": "Modified intention-to-treat set",
    "FASFL": "Full analysis set",
    "PPROTFL": "Per-protocol set",
    "SAFFL": "Safety set",
}
# The list's other columns begin with these, so that no heading of the user's can take the name of another column.
DOSE, SET, EXCLUSION, BASELINE = "dose: ", "set: ", "exclusion: ", "baseline: "
UNBLINDING = ("id", "arm", "received")

_DATES = ("randomised", "first_dose", "left", "death", "start")
# ADaM's and SDTM's columns of planned and actual arms.
ARM_HEADING = re.compile(r"(?i)TRT\d*[PA]N?|TRTSEQ[PA]N?|(ACT)?ARM(CD|N)?|TR\d*[PA]G\d+N?")
_STILL_IN_TRIAL = r"^(on-?going|active|enrolled|in follow|in progress|on study|continu|not started)"
_OTHER_STATUSES = r"^complet|discontinu|withdr|lost|terminat|drop|death|died|dead|screen|not (randomi|complet)"


def set_column(flag: str) -> str:
    """The list's column for the analysis set that a flag's heading marks."""
    return SET + spelling(flag)


def set_labels(plan: Plan) -> dict[str, str]:
    """What reports call each analysis set, by the heading of its flag."""
    labels = {spelling(flag): (flag, label) for flag, label in STANDARD_SETS.items()}
    if (safety := plan.sections.safety.get("population")) and spelling(safety) not in (*labels, "all"):
        labels[spelling(safety)] = safety, STANDARD_SETS["SAFFL"]
        del labels["saffl"]
    for flag, label in plan.report.sets.items():
        if label != flag or spelling(flag) not in labels:
            labels[spelling(flag)] = flag, plan.report.label_of(flag) if label == flag else label
    return dict(labels.values())


def named_columns(plan: Plan) -> dict[str, tuple[str, str]]:
    """For each column of the list that the plan names, its heading and the plan's key."""
    report, data = plan.report, plan.data
    columns = {"randomised": (data.randomised, "data.randomised")}
    for number, heading in enumerate(codes(data.doses), start=1):
        columns[f"{DOSE}{number}"] = heading, "data.doses"
    for key in ("site", "status", "left", "reason", "death"):
        columns[key] = getattr(report, key), f"report.{key}"
    for flag in [*report.sets, *report.exclusions]:
        columns[set_column(flag)] = flag, "report.sets" if flag in report.sets else "report.exclusions"
    for flag, heading in report.exclusions.items():
        columns[EXCLUSION + spelling(flag)] = heading, "report.exclusions"
    for heading in report.baseline:
        columns[BASELINE + heading] = heading, "report.baseline"
    return {column: (heading, key) for column, (heading, key) in columns.items() if heading}


def gives_arm(plan: Plan, heading: str) -> bool:
    """Whether this is a column of arms, by the plan or by its CDISC name."""
    data = plan.data
    named = [*codes(data.arm), *codes(data.columns.get("arm")), *codes(plan.sections.safety.get("arm"))]
    return spelling(heading) in map(spelling, named) or bool(ARM_HEADING.fullmatch(heading))


def require_blind_counts(plan: Plan) -> None:
    """Refuse a column of arms in a role that decides who and what is counted: the pooled cases would be one arm's."""
    for endpoint in plan.endpoints.values():
        for data in (endpoint.data, *(analysis.data for analysis in endpoint.keys.analyses)):
            roles = {key: codes(data.get(key)) for key in ("id", "dose", "onset", "end", "time", "event", "count")}
            roles["population"] = tuple(flag for text in codes(data.get("population")) for flag, _ in conditions(text))
            for key, headings in roles.items():
                if of_arms := [heading for heading in headings if gives_arm(plan, heading)]:
                    problem = f"data.{key} names {quoted(of_arms[0])}, which gives each participant's arm"
                    raise InputError(problem, "name another column", f"data.{key}")


@dataclass(frozen=True)
class SubjectTable:
    """A table that describes participants. `headings` gives its heading for each column of the list that it has."""

    source: Source
    headings: Mapping[str, str]

    def read(self, id_heading: str | None) -> pl.DataFrame:
        """A row for each of its rows, under the list's names. With no ids, people go by their row numbers."""
        fields = [Field(column, "date" if is_date(column) else "text", shared=True) for column in self.headings]
        headings = dict(self.headings)
        if id_heading and spelling(id_heading) in map(spelling, read_headings(self.source)):
            headings["id"] = id_heading
        sheet = read_sheet(replace(self.source, columns=headings), [ID_FIELD, *fields])
        has_ids = "id" in sheet and sheet.text("id").count()
        columns = {"id": sheet.text("id") if has_ids else pl.Series(sheet.row_numbers).cast(pl.String)}
        for column, heading in self.headings.items():
            if column == "randomised" and spelling(heading).startswith("randomi") and not sheet.holds_dates(column):
                continue  # a column called "randomised" may as well hold yes and no
            if column != "start":
                columns[column] = _values(sheet, column)
            if has_ids and column.startswith(BASELINE) and sheet.positions[column] == sheet.positions["id"]:
                columns[column] = columns[column].clear(len(sheet))  # it would name people in the open report
        return pl.DataFrame(columns).drop_nulls("id")


def subject_table(plan: Plan, source: Source, *, with_arms: bool, known: Iterable[str] = ()) -> SubjectTable:
    """Find the list's columns in a table, less those that are `known` from another."""
    data, named = plan.data, named_columns(plan)
    present = {spelling(heading): heading for heading in read_headings(source)}
    ignored = set(map(spelling, source.ignore))
    standard: dict[str, Sequence[str]] = {
        column: (field.key, *field.aliases) for column, field in SUBJECT_FIELDS.items()
    }
    standard["arm"] = [*codes(data.arm), *codes(data.columns.get("arm")), *standard["arm"]]
    if not plan.endpoints:  # so no cohort gives the arms
        standard["arm"] = [*standard["arm"], *standard["received"]]
    if not with_arms:
        del standard["arm"], standard["received"]
    standard |= {set_column(flag): [flag] for flag in set_labels(plan)}
    if not data.doses:
        standard |= {f"{DOSE}{number}": headings for number, headings in numbered_doses(present.values()).items()}

    headings = {}
    for column, names in standard.items():
        matches = [present[key] for key in map(spelling, names) if key in present and key not in ignored]
        if matches and column not in named:
            headings[column] = matches[0]
    for column, (heading, key) in named.items():
        if gives_arm(plan, heading):
            problem = f"{key} names {quoted(heading)}, which gives each participant's arm"
            raise InputError(problem, "remove it, since the open report shows these columns", key)
        if spelling(heading) in present:
            headings[column] = heading
    headings = {column: heading for column, heading in headings.items() if column not in known}
    if headings and data.dose and spelling(data.dose) in present:
        headings["start"] = data.dose  # it may be what settles the order of day and month
    return SubjectTable(source, headings)


def require_named_columns(plan: Plan, tables: Sequence[SubjectTable], described: Sequence[pl.DataFrame]) -> None:
    """Refuse a plan that names a column which none of the tables gave."""
    for column, (heading, key) in named_columns(plan).items():
        if not any(column in facts.columns for facts in described):
            files = " or ".join(dict.fromkeys(table.source.label for table in tables))
            remedy = "it must be in a file that has the same ids as the endpoints' table"
            raise InputError(f"{key} names {quoted(heading)}, which is no column of {files}", remedy, key)


def is_date(column: str) -> bool:
    return column in _DATES or column.startswith(DOSE)


def dose_columns(columns: Iterable[str]) -> list[str]:
    """The list's columns of dose dates, in the order of the doses."""
    numbered = [column for column in columns if column.startswith(DOSE)]
    return sorted(numbered, key=lambda column: int(column.removeprefix(DOSE)))


def _values(sheet: Sheet, column: str) -> pl.Series:
    """Dates, flags, or labels in their commonest spelling. An empty cell is null, but in a flag it means no."""
    if is_date(column):
        return pl.Series(sheet.dates(column, optional=True))
    labels = coded(sheet, column)
    if column == "died" or column.startswith(SET):
        sheet.refuse(~(labels.among([*YES, *NO]) | labels.not_given), column, "a flag must be Y, N or empty")
        return pl.Series(labels.among(YES))
    if column == "status":
        unknown = [label for label in labels.labels if not re.search(f"(?i){_STILL_IN_TRIAL}|{_OTHER_STATUSES}", label)]
        sheet.refuse(labels.among(unknown) & ~labels.not_given, column, "it must be ongoing, completed or discontinued")
    if column == "site" or column.startswith(BASELINE):
        return labels.by_row().set(pl.Series(labels.unlabelled), None)
    return labels.by_row().set(pl.Series(labels.not_given), None)


def list_participants(
    described: Sequence[pl.DataFrame], endpoints: Sequence[pl.DataFrame], *, blind: bool
) -> pl.DataFrame:
    """Everyone whom the files show to have been randomised, on whatever day.

    `described` has what each `SubjectTable` says, and `endpoints` each one's `outcomes_by_person`, the primary first.
    Where no date of randomisation is given, the first dose stands for it. If `blind`, the tables hold no arm.
    """
    if not endpoints:
        if not blind and not any("arm" in facts.columns for facts in described):
            raise InputError("no column gives each participant's arm", "name it with data.arm", "data.arm")
        no_dates = dict.fromkeys(("dose", "last_seen", "end_of_window"), pl.lit(None, pl.Date))
        endpoints = [
            described[0].select(pl.col("id").unique(maintain_order=True), arm=pl.lit(None, pl.String), **no_dates)
        ]
    recorded = endpoints[0].select("id", "arm", "last_seen", "end_of_window")
    recorded = _one_row_each([recorded, *(outcomes.select("id", "arm") for outcomes in endpoints[1:])])
    facts = _one_row_each([recorded.select("id"), *described])
    recorded = rows_for(facts["id"], recorded).drop("id").rename({"arm": "arm_recorded"})
    people = _with_one_arm(facts.hstack(recorded))

    counted_from = [rows_for(people["id"], outcomes.select("id", "dose"))["dose"] for outcomes in endpoints]
    people = people.with_columns(dose=pl.min_horizontal(*(pl.lit(days) for days in counted_from)))
    doses = [column for column in people.columns if column == "first_dose" or column.startswith(DOSE)]
    if "first_dose" in doses or f"{DOSE}1" in doses:
        people = people.with_columns(first_dose=pl.min_horizontal(doses))
    earliest_dose = pl.min_horizontal("dose", *doses)
    stated = pl.col("randomised") if "randomised" in facts.columns else pl.lit(None, pl.Date)
    people = people.with_columns(
        randomised=pl.coalesce(stated, earliest_dose), entered=pl.min_horizontal(stated, earliest_dose)
    )

    # Someone with no date at all is a screen failure, unless they were given one of the trial's arms.
    dated = pl.col("randomised").is_not_null()
    if not people["randomised"].count():
        allocated = pl.lit(blind) | pl.col("arm").is_not_null()
    elif blind:
        allocated = pl.lit("randomised" not in facts.columns)
    else:
        allocated = pl.col("arm").is_in(people.filter(dated)["arm"].drop_nulls().unique().implode())
    people = people.filter(dated | allocated).drop("dose").with_columns(pl.col("arm").fill_null(NO_ARM))
    return people.with_columns(_as_numbers(people[name]) for name in people.columns if name.startswith(BASELINE))


def rows_for(ids: pl.Series, table: pl.DataFrame) -> pl.DataFrame:
    """The table's row for each of these ids, in their order, and an empty row for one that it lacks."""
    if table["id"].equals(ids):  # as it nearly always is, and a join of a million ids takes half a second
        return table
    return ids.to_frame("id").join(table, "id", "left", maintain_order="left")


def _one_row_each(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A row for each id, with the first value that any of its rows gives. The first table has no id twice."""
    ids = tables[0]["id"]
    if others := [table["id"] for table in tables if not table["id"].equals(ids)]:
        ids = pl.concat([ids, *others]).unique(maintain_order=True)
    columns: dict[str, pl.Series] = {}
    for table in tables:
        if not table["id"].equals(ids):
            table = rows_for(ids, table.group_by("id").agg(pl.all().drop_nulls().first()))
        for column in table:
            columns[column.name] = columns.get(column.name, column).fill_null(column)
    return pl.DataFrame(columns)


def _with_one_arm(people: pl.DataFrame) -> pl.DataFrame:
    """The arm is the endpoints' own. For those with no record of any it is ADSL's, put in the endpoints' words."""
    if "arm" not in people.columns:
        return people.rename({"arm_recorded": "arm"})
    both = people.drop_nulls(["arm", "arm_recorded"])
    worded_otherwise = both.filter(~pl.col("arm").is_in(both["arm_recorded"].unique().implode()))
    wording = dict(worded_otherwise.group_by("arm").agg(pl.col("arm_recorded").mode().min()).iter_rows())
    return people.with_columns(arm=pl.coalesce("arm_recorded", pl.col("arm").replace(wording))).drop("arm_recorded")


def _as_numbers(values: pl.Series) -> pl.Series:
    """Numbers if every value is one, with a decimal point or comma; or else the text as it is."""
    numbers = values.str.replace(r"^(-?\d+),(\d{1,2})$", "$1.$2").cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == values.null_count() else values


def at_cut(everyone: pl.DataFrame, cut: datetime.date | None, *, censored: bool) -> pl.DataFrame:
    """Those randomised by the cut, as they stood on that day. Someone with no date at all stays in.

    `status` is ongoing, completed, discontinued, or ended where follow-up stops short and nothing says why. It comes
    from the column of statuses, or else from that of reasons. With neither, anyone whose follow-up stops before the
    cut, before the last day in the table and before their own limit has discontinued, unless follow-up is `censored`
    at other dates too. `fatal` and `fatal_on` are what [safety] knows of each death, which may be a fatal event alone.
    """
    day, given = cut or datetime.date.max, everyone.columns
    optional = {"status": pl.String, "reason": pl.String, "left": pl.Date, "death": pl.Date, "died": pl.Boolean}
    optional |= {"fatal": pl.Boolean, "fatal_on": pl.Date}
    people = everyone.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in optional.items() if name not in given
    )

    left = pl.coalesce(pl.min_horizontal("left", "death"), "last_seen")
    has_left = (left <= day).fill_null(True)
    said = pl.coalesce("status", "reason").str.to_lowercase()
    fatal = pl.any_horizontal("died", "fatal", pl.col("reason").str.contains(r"(?i)^(death|died)\b")).fill_null(False)
    died = (pl.coalesce("death", "fatal_on") <= day).fill_null(fatal & has_left)
    followed_to_the_end = left >= pl.min_horizontal(pl.col("last_seen").max(), "end_of_window")
    unexplained = pl.lit("ended" if censored or "reason" in given else "discontinued")
    status = (
        pl.when(has_left & said.str.starts_with("complet"))
        .then(pl.lit("completed"))
        .when(died | (has_left & ~said.str.contains(_STILL_IN_TRIAL)))
        .then(pl.lit("discontinued"))
        .when(said.is_null() & (left < day) & pl.lit("status" not in given))
        .then(pl.when(followed_to_the_end).then(pl.lit("ended")).otherwise(unexplained))
        .otherwise(pl.lit("ongoing"))
    )
    people = people.with_columns(status=status, died=died, left=left)
    people = people.with_columns(
        left=pl.when(pl.col("status") != "ongoing").then("left"),
        reason=pl.when(status="discontinued").then(pl.coalesce("reason", pl.when("died").then(pl.lit("Death")))),
    )
    doses = [name for name in given if name == "first_dose" or name.startswith(DOSE)]
    people = people.with_columns(pl.when(pl.col(name) <= day).then(name) for name in doses)
    if "death" not in given and "died" not in given and not people["died"].any():
        people = people.drop("died")  # so that no table reports that nobody died
    return people.filter((pl.col("entered") <= day).fill_null(True)).drop(
        "last_seen", "end_of_window", "death", "entered", "fatal", "fatal_on"
    )


def disposition(people: pl.DataFrame) -> dict[str, int]:
    """How many of these participants there are, and how many of them have discontinued."""
    return {"randomised": people.height, "discontinued": int((people["status"] == "discontinued").sum())}

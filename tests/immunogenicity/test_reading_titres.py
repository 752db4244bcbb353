import datetime

import polars as pl
import pytest

import casesplit as cs

analyze = cs.immunogenicity.analyze
LONG = pl.read_csv(cs.example("synthetic-titres.csv")).filter(pl.col("id") <= "S060")
WIDE = LONG.pivot("visit", values="titre")


def rows(table, **options):
    found = analyze(table, vaccine="New", **options).to_dict()["rows"]
    return [{key: round(value, 9) if type(value) is float else value for key, value in row.items()} for row in found]


def with_titre(text):
    return LONG.with_columns(titre=pl.when(pl.int_range(pl.len()) == 3).then(pl.lit(text)).otherwise("titre"))


def test_every_spelling_and_shape_gives_the_same_result():
    clean, titre = rows(LONG), pl.col("titre")
    for spelled in (titre.str.replace(r"(\d+)", "1:$1"), "1:" + titre, titre.str.replace("<", "< ") + ",0"):
        assert rows(LONG.with_columns(titre=spelled)) == clean
    assert rows(LONG.with_columns(titre.replace("<10", "BLQ")), lloq=10) == clean
    assert rows(LONG.with_columns(titre.replace("<10", "5").cast(float), lloq=10)) == clean
    assert rows(WIDE) == rows(WIDE.with_columns(age_at_baseline=33, fever_d7=pl.lit("Y"), log_day29=1.3)) == clean
    assert rows(LONG.rename({"titre": "HAI titre (1/dil)", "visit": "day", "arm": "trt"})) == clean
    assert rows(LONG.pivot("assay", values="titre"), titres=["B", "H1N1"]) == clean
    retyped = pl.when(pl.col("id") > "S050").then(pl.col("visit").str.replace(" ", "")).otherwise("visit")
    unscheduled = LONG.head(2).with_columns(visit=pl.lit("Unscheduled"))
    assert rows(pl.concat([LONG.with_columns(visit=retyped), unscheduled])) == clean
    wide = LONG.with_columns(column=pl.col("assay") + "_" + pl.col("visit")).drop("assay", "visit")
    assert sorted(map(str, rows(wide.pivot("column", values="titre").drop("id")))) == sorted(map(str, clean))


def figures(table, **options):
    return [{**row, "visit": None} for row in rows(table, **options)]


@pytest.mark.parametrize(
    ("before", "after", "baseline"),
    [("0", "28", None), ("baseline", "titre", None), ("baseline", "4 weeks", None), ("hai_pre", "hai_post", "pre")],
)
def test_a_wide_table_may_have_other_headings(before, after, baseline):
    assert figures(WIDE.rename({"Day 1": before, "Day 29": after}), baseline=baseline) == figures(LONG)


def test_a_number_before_the_visit_is_the_assays():
    headings = [f"Serotype {serotype} Day {day}" for serotype in (4, 14) for day in (1, 29)]
    result = rows({"arm": ["New"], **{heading: [10] for heading in headings}})
    assert [f"{row['assay']} {row['visit']}" for row in result] == headings


def test_a_titre_reported_above_a_limit_caps_no_other():
    table = {"arm": ["New"] * 3, "post": [">80", "640", "10"]}
    assert rows(table)[0]["vaccine_gmt"] == pytest.approx(80)
    assert rows(table, uloq=80)[0]["vaccine_gmt"] == pytest.approx(40)


def test_visits_that_are_all_after_the_dose_have_no_baseline():
    result = analyze(LONG.with_columns(pl.col("visit").replace("Day 1", "Month 6")), vaccine="New")
    assert result.to_dict()["baseline"] is None
    assert "No visit is taken as the baseline" in str(result)


def test_limits_differ_by_assay():
    table = LONG.with_columns(pl.col("titre").replace("<10", "5"))
    for lloq in ({"B": 40, "H1N1": 10}, ["10", "b=40"]):
        for row in rows(table, lloq=lloq):
            titres = table.filter(assay=row["assay"], visit=row["visit"], arm="New")["titre"].cast(int)
            assert row["vaccine_below_lloq"] == (titres < (40 if row["assay"] == "B" else 10)).sum()


@pytest.mark.parametrize(
    ("visits", "options"),
    [
        (["pre", "post"], {}),
        (["Day 0", "Day 7", "Day 28", "Month 6"], {}),
        (["D1", "D29", "D181"], {}),
        (["Baseline", "Week 4", "1 year"], {}),
        (["0", "28", "180"], {}),
        (["Visit 1", "Visit 2", "Visit 10"], {}),
        (["T0", "T1"], {}),
        (["Screening", "4 weeks", "6 months"], {}),
        (["V2", "V3", "V10"], {"baseline": "v2"}),
        (["Month 6", "Booster day 29"], {"baseline": "Month 6"}),
    ],
)
def test_the_baseline_and_the_order_are_not_alphabetical(visits, options):
    table = [
        {"id": person, "arm": "New", "visit": visit, "titre": 10 * 2**place}
        for person in (1, 2)
        for place, visit in sorted(enumerate(visits), key=lambda pair: pair[1])[:: -1 if "1 year" in visits else 1]
    ]
    found = rows(table, **options)
    assert [row["visit"] for row in found] == visits
    assert found[1]["vaccine_gmfr"] == pytest.approx(2)


def test_every_later_visit_must_pass_unless_one_is_named():
    later = LONG.filter(visit="Day 29").with_columns(
        visit=pl.lit("Day 181"), titre=pl.when(arm="New").then(pl.lit("10")).otherwise("titre")
    )
    for early in ("Screening", "Day -7"):
        table = pl.concat([LONG, later.with_columns(visit=pl.lit(early))])
        assert analyze(table, vaccine="New", margin=0.3).decision == "success"
    assert analyze(pl.concat([LONG, later]), vaccine="New", margin=0.3).decision == "failure"
    assert analyze(pl.concat([LONG, later]), vaccine="New", margin=0.3, visit="day 29").decision == "success"
    only_one_assay_later = pl.concat(
        [LONG, LONG.filter(visit="Day 29", assay="B").with_columns(visit=pl.lit("Day 181"))]
    )
    decisions = [row["decision"] for row in rows(only_one_assay_later, margin=0.3)]
    assert decisions == [None, "success", "success", None, "success", None]


AS_NUMBERS = LONG.with_columns(pl.col("titre").replace("<10", "5").cast(float))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (pl.concat([LONG, LONG[5]]), {}, "the sample is duplicated"),
        (LONG.rename({"visit": "when"}), {}, "If a column tells the visits apart"),
        (
            LONG.with_columns(id=pl.when(visit="Day 1").then(pl.col("id").str.to_lowercase()).otherwise("id")),
            {},
            "case",
        ),
        (WIDE.with_columns(MN_day29=40), {}, "'MN_day29' could be titres"),
        ({"arm": ["New"], "A_pre": [5], "A_post": [20], "B_pre": [5], "B_psot": [5]}, {}, "'B_pre' could be titres"),
        (LONG.with_columns(visit=pl.lit("Unscheduled")), {}, "no row"),
        (LONG.drop("assay"), {}, "If a column tells the assays apart"),
        (with_titre("0"), {}, "row 4, column 'titre' is '0'; a titre must be above zero"),
        (with_titre("-5"), {"lloq": 10}, "above zero"),
        (with_titre("ND"), {}, "it must be a number"),
        (with_titre(">ULOQ"), {}, "beyond an unknown limit"),
        *((with_titre(text), {}, "a spreadsheet has taken") for text in ("02:20", "1:40:00 AM", "Jan-40")),
        (with_titre("1899-12-31 01:40:00"), {}, "a spreadsheet has taken"),
        (AS_NUMBERS.with_columns(((pl.col("titre") + 60) / 1440).round(6)), {}, "a spreadsheet has taken"),
        (LONG.with_columns(titre=datetime.time(1, 40)), {}, "a spreadsheet has taken"),
        (LONG.with_columns(unit=pl.when(id="S002").then(pl.lit("IU")).otherwise(pl.lit("EU"))), {}, "mixed units"),
        (LONG.with_columns(arm=pl.when(visit="Day 1").then(pl.lit("New")).otherwise("arm")), {}, "same participant"),
        (LONG.with_columns(arm=pl.when(pl.col("id") != "S002").then("arm")), {}, "needs an arm"),
        (LONG.with_columns(pl.col("visit").replace({"Day 1": "V2", "Day 29": "V3"})), {}, "baseline is not clear"),
        (LONG.with_columns(pl.col("visit").replace({"Day 1": "Day 0", "Day 29": "Pre-dose 2"})), {}, "is not clear"),
        ({"arm": ["New"], "Day 1": [5], "Pre-dose 2": [20], "Day 57": [80]}, {}, "baseline is not clear"),
        (LONG.filter(visit="Day 1"), {"margin": 0.67}, "no visit comes after the baseline"),
        (LONG.filter(visit="Day 29"), {"ancova": True}, "ANCOVA needs a baseline"),
        (LONG, {"margin": 0.67, "visit": "Day 1"}, "not after the baseline"),
        (LONG, {"lloq": "H3N2=10"}, "no such assay"),
        (LONG, {"lloq": 40, "uloq": 20}, "not below its ULOQ"),
        (LONG, {"covariates": "age"}, "name categories with factors"),
        (AS_NUMBERS.with_columns(pl.col("assay").replace("B", "log10 B")), {}, "holds logs"),
        (cs.Source(AS_NUMBERS.rename({"titre": "log2"}), {"titre": "log2"}), {}, "holds logs"),
        ({"id": range(501), "arm": ["New"] * 501, "assay": range(501), "post": [1] * 501}, {}, "limits are 500"),
    ],
)
def test_bad_input_is_refused_with_its_cause(table, options, message):
    with pytest.raises(cs.InputError, match=message):
        rows(table, **options)


def test_adis_is_read_without_its_derived_rows():
    adis = AS_NUMBERS.select(
        USUBJID="id", PARAMCD="assay", PARAM="assay", AVISIT="visit", AVAL="titre", DTYPE=None, AVALC=LONG["titre"]
    ).cast({"DTYPE": pl.String})
    logged = adis.with_columns(
        pl.col("AVAL").log10() - 1, PARAMCD=pl.col("PARAM") + "L", PARAM="Log10 " + pl.col("PARAM")
    )
    carried = adis.head(2).with_columns(DTYPE=pl.lit("LOCF"))
    adsl = LONG.select(USUBJID="id", TRT01P="arm", TRT01A=pl.lit("New"), PPROTFL=pl.col("id") > "S010").unique()
    whole = pl.concat([adis, logged, carried])
    assert rows(whole, adsl=adsl) == rows(LONG.filter(pl.col("id") > "S010"))
    assert rows(whole, adsl=adsl, population="all") == rows(LONG)


ADIS = AS_NUMBERS.select(
    USUBJID="id",
    TRTP="arm",
    PARAMCD="assay",
    AVISIT="visit",
    AVAL="titre",
    ISLLOQ=10,
    BASE=pl.col("titre").first().over("id", "assay"),
    ABLFL=pl.when(visit="Day 1").then(pl.lit("Y")),
    DTYPE=pl.when(titre=5).then(pl.lit("HALFLLOQ")),
)


def adis_with(*extra):
    return pl.concat([ADIS, *extra], how="vertical_relaxed")


@pytest.mark.parametrize(
    "table",
    [
        ADIS,
        ADIS.filter(AVISIT="Day 29"),
        ADIS.drop("ABLFL").with_columns(pl.col("AVISIT").replace({"Day 1": "Visit 2", "Day 29": "Visit 3"})),
        ADIS.with_columns(AVISIT=pl.when(USUBJID="S002", ABLFL="Y").then(pl.lit("Screening")).otherwise("AVISIT")),
        adis_with(ADIS.filter(AVAL=5).with_columns(AVAL=10, DTYPE=None)),
        adis_with(ADIS.with_columns(pl.col("AVAL").log10(), DTYPE=pl.lit("LOG10"))),
        adis_with(ADIS.filter(AVISIT="Day 29").with_columns(AVISIT=pl.lit("Peak"), DTYPE=pl.lit("MAXIMUM"))),
        adis_with(ADIS.head(3).with_columns(AVISIT=None, ABLFL=None)),
        adis_with(ADIS.with_columns(AVAL=0, PARAMCD="Seroconversion to " + pl.col("PARAMCD"))),
    ],
)
def test_each_way_of_building_adis_gives_the_plain_tables_figures(table):
    def after(table):
        return figures(table, ancova=True, baseline="Visit 2" if "Visit 2" in table.to_series(3) else None)[1::2]

    assert after(table) == after(LONG)


def test_a_sample_can_be_outside_the_per_protocol_set():
    flagged = ADIS.with_columns(PPROTFL=pl.lit("Y"), PPROTRFL=(pl.col("USUBJID") > "S010") | (pl.col("ABLFL") == "Y"))
    assert rows(flagged) == rows(LONG.filter((pl.col("id") > "S010") | (pl.col("visit") == "Day 1")))
    assert rows(flagged, population="all") == rows(LONG)


@pytest.mark.parametrize("name", ["LOG{}", "{}_log2", "{}LN", "Log10 of the {} titre", "{}, ratio to baseline"])
def test_a_derived_parameter_is_never_taken_for_titres(name):
    derived = AS_NUMBERS.with_columns(pl.col("titre").log10() - 1, assay=pl.format(name, "assay"))
    assert rows(pl.concat([AS_NUMBERS, derived])) == rows(AS_NUMBERS)


def test_pharmaverses_adis_gives_its_own_analysis_values(shared_data):
    adis = pl.read_csv(shared_data / "adis_vaccine.csv", null_values="NA", infer_schema_length=None)
    titres = adis.filter(pl.col("PARAMCD") == pl.col("ISTESTCD"))
    for table in (shared_data / "adis_vaccine.csv", adis.drop("PARAM"), adis.drop("ISTESTCD", "ISSTRESC", "ISORRES")):
        result = analyze(table, vaccine="VACCINE A").to_dict()
        assert (result["baseline"], len(result["rows"])) == ("Visit 1", 8)
        for row in result["rows"]:
            values = titres.filter(PARAMCD=row["assay"], AVISIT=row["visit"])["AVAL"]
            assert row["vaccine_gmt"] == pytest.approx(2 ** values.log(2).mean())


def test_a_flag_of_an_analysis_set_that_was_not_applied_is_pointed_out():
    flagged = LONG.with_columns(PPIFL=pl.when(pl.col("id") <= "S050").then(pl.lit("Y")).otherwise(pl.lit("N")))
    note = "No analysis set was applied. To apply PPIFL"
    assert note in str(cs.immunogenicity.analyze(flagged, vaccine="New"))
    assert note not in str(cs.immunogenicity.analyze(flagged, vaccine="New", population="PPIFL").details())

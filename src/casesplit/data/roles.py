"""The one table of synonyms: every role that a column can have, and the headings that give it that role.

The manual prints it (`tools/synonyms.py`). A heading that is not here gives a column no role, and never excuses it.
"""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from casesplit.core.split import ARMS

# Words that mean the same within any heading.
WORDS = {
    "vaccine": "vaccinated vaccines vaccinees vax vacc vac treatment treated active intervention experimental",
    "control": "controls placebo comparator unvaccinated ctrl ctl pbo saline",
    "cases": "case events event infections infected affected",
    "noncases": "noncase nonevents",
    "participants": "participant subjects patients people persons n total size enrolled randomised randomized",
    "time": "years year days months weeks pyears pyrs py pys pyar pt persontime personyears exposure",
}
TIME_UNITS = {
    "day": "days tage jours dias días giorni dagen",
    "week": "weeks wk wks wochen semaines semanas settimane weken",
    "month": "months mo monate mois meses mesi maanden",
    "year": "years yr yrs py pys pyar pyrs pyears personyears jahre années años anni jaren",
}


@dataclass(frozen=True)
class Field:
    """A role that a column can fill.

    Attributes:
        key: The role's name, which is also a heading that gives it.
        kind: How its text is read. "count" and "people" are whole numbers. "people" are never fractional, so 17.411
            of them settles that the point groups thousands.
        aliases: Its other headings. Those in capitals are CDISC's, which come before all others, in this order.
        shared: Its column may fill another role too, as one that only groups the rows may.
        ranked: Of several synonyms the first is taken without a question, as for a column that only names the rows.
        several: Every column with one of these headings is read, as AESEV is beside ASEV.
        repeats: A few values fill very many rows, as in a diary, so its text is held as codes.
    """

    key: str
    kind: Literal["text", "count", "people", "number", "date"]
    required: bool = False
    aliases: tuple[str, ...] = ()
    shared: bool = False
    ranked: bool = False
    several: bool = False
    repeats: bool = False

    @property
    def cdisc(self) -> list[str]:
        return [name for name in (self.key, *self.aliases) if name.isupper()]

    @property
    def synonyms(self) -> list[str]:
        return [name for name in (self.key, *self.aliases) if not name.isupper()]


def names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Tables of counts by arm.
_CASES = [
    Field("vaccine_cases", "count", required=True, aliases=("tpos",)),
    Field("control_cases", "count", required=True, aliases=("cpos",)),
]
_PERSON_TIME = [Field(f"{arm}_time", "number") for arm in ARMS]
_PARTICIPANTS = [Field(f"{arm}_participants", "people") for arm in ARMS]
# A bare "ratio" may well be the result.
_RATIO = Field("exposure_ratio", "number", aliases=names("allocation_ratio randomisation_ratio randomization_ratio"))

COUNT_FIELDS = [
    Field("label", "text", aliases=names("subgroup name endpoint study trial stratum"), ranked=True),
    Field("group", "text", aliases=names("category factor"), ranked=True),
    *_CASES,
    *_PERSON_TIME,
    *_PARTICIPANTS,
    Field("vaccine_noncases", "people", aliases=("tneg",)),
    Field("control_noncases", "people", aliases=("cneg",)),
    _RATIO,
]
HARM_FIELDS = [Field(f"{arm}_harm_cases", "count", aliases=(f"{arm}_severe_cases", f"{arm}_severe")) for arm in ARMS]
LOOK_FIELDS = [
    *_CASES,
    *_PERSON_TIME,
    *HARM_FIELDS,
    Field("date", "date", aliases=names("cut_date look_date cutoff cutoff_date")),
    Field("final", "text", aliases=names("is_final final_look")),
    Field("safety_only", "text"),
    Field("conditions_met", "text"),
    Field("look", "text", aliases=names("label analysis"), ranked=True),
    Field("planned_look", "text"),
    Field("spending_time", "number"),
    Field("endpoint", "text", aliases=("PARAMCD",)),
    Field("log_ratio", "number"),
    Field("se", "number"),
    Field("enrolled", "number", aliases=names("randomised randomized")),
    Field("median_follow_up", "number", aliases=tuple(f"median_follow_up_{unit}s" for unit in TIME_UNITS)),
    *_PARTICIPANTS,
    _RATIO,
]
EVENT_FIELDS = [
    Field("label", "text", aliases=names("AEDECOD event adverse_event preferred_term term name"), ranked=True),
    Field("group", "text", aliases=names("AEBODSYS AESOC system_organ_class soc"), ranked=True),
    *_CASES,
    *_PARTICIPANTS,
]

# Participant records.
ID_FIELD = Field(
    "id",
    "text",
    aliases=names("USUBJID SUBJID participant_id subject_id patient_id record_id pub_id ptid pid participant subject"),
)
ARM_FIELD = Field("arm", "text", aliases=names("TRTP TRT01P treatment_arm treatment_group treatment trt"), ranked=True)
EVENT_FIELD = Field("event", "text")
TIME_FIELD = Field("time", "number", aliases=("AVAL",))
DOSE_FIELD = Field("dose_date", "date")
ONSET_FIELD = Field("onset_date", "date", aliases=names("case_date symptom_onset_date"))
END_FIELD = Field("end_date", "date", aliases=names("EOSDT exit_date censor_date last_contact_date last_contact"))
# The role of `weight`. A column headed "weight" is likelier to be in kilograms.
FREQUENCY_FIELD = Field("frequency", "people", aliases=names("freq count n"))
RECORD_FIELDS = [ID_FIELD, ARM_FIELD, EVENT_FIELD, Field("CNSR", "number"), Field("PARAMCD", "text"), FREQUENCY_FIELD]
TIMED_FIELDS = [
    TIME_FIELD,
    Field("time_unit", "text", aliases=names("AVALU time_units unit units")),
    Field("STARTDT", "date"),
    Field("ADT", "date"),
]
DATED_FIELDS = [DOSE_FIELD, ONSET_FIELD, END_FIELD]
INTERVAL_FIELDS = [
    Field(
        "start",
        "date",
        aliases=names("STARTDT tstart entry start_date start_day start_time entry_date entry_day entry_time"),
    ),
    Field(
        "end_date",
        "date",
        aliases=names(
            "ADT end stop exit tstop tend end_day end_time stop_date stop_day stop_time exit_date exit_day exit_time"
        ),
    ),
]

# Adverse events from ADaM.
NUMBERED_DOSE = re.compile(r"(?:dose?|vax|vacc?|vaccination)(\d+)(?:date|dtm?)")  # how DOSE2DT or VAX02DT is spelled
LATER_PERIODS = (2, 3, 4)


def _several(key: str, aliases: str, kind: Literal["text", "date"] = "text") -> Field:
    return Field(key, kind, aliases=names(aliases), ranked=True, several=True)


ADAE_FIELDS = [
    replace(ID_FIELD, required=True),
    Field("term", "text", required=True, aliases=names("AEDECOD CEDECOD preferred_term")),
    _several("organ_class", "AEBODSYS AESOC CEBODSYS CESOC system_organ_class SOC body_system"),
    Field("emergent", "text", aliases=names("TRTEMFL AETRTEM treatment_emergent")),
    _several("serious", "AESER CESER SAE SAEFL serious_event serious_adverse_event serious_ae seriousness is_serious"),
    _several("serious_criterion", "AESHOSP AESLIFE AESDISAB AESCONG AESMIE CESHOSP CESLIFE CESDISAB CESCONG CESMIE"),
    _several("severity", "ASEV AESEV CESEV ASEVN AESEVN intensity"),
    _several("grade", "ATOXGR AETOXGR CETOXGR ATOXGRN AETOXGRN toxicity_grade ctcae_grade"),
    _several("fatal", "AESDTH CESDTH death died results_in_death"),
    _several("outcome", "AEOUT CEOUT ae_outcome event_outcome"),
    _several("participant_died", "DTHFL"),
    _several("related", "AREL AEREL CEREL RELGR1 relationship relatedness causality related_to_vaccine"),
    _several("medically_attended", "MAAE MAAEFL MAEFL AEMAAE AEMAFL AEMEDATT MEDATTFL"),
    _several("special_interest", "AESI AESIFL AEAESI of_special_interest"),
    _several("withdrawal", "AEDIS AEDISFL AEWD AEWITHFL AESUBJDC led_to_withdrawal leading_to_withdrawal"),
    _several("action", "AEACN AEACNOTH action_taken"),
    _several("occurred", "AEOCCUR CEOCCUR AEYN"),
    Field("prespecified", "text", aliases=names("AEPRESP CEPRESP")),
    Field("completion", "text", aliases=names("AESTAT CESTAT")),
    _several("onset_date", "ASTDT ASTDTM AESTDT AESTDTC CESTDTC start_date", "date"),
    Field("onset_time", "text", aliases=names("ASTTM AESTTIM start_time"), ranked=True),
    _several("end_date", "AENDT AENDTM AEENDT AEENDTC CEENDTC stop_date resolution_date", "date"),
    Field("end_time", "text", aliases=names("AENTM AEENTIM stop_time"), ranked=True),
]
ADSL_FIELDS = [
    replace(ID_FIELD, required=True),
    Field("population", "text", aliases=("SAFFL", "safety")),
    _several("first_dose_date", "TRTSDT TRTSDTM TR01SDT TR01SDTM RFXSTDTC dose_date", "date"),
    Field("first_dose_time", "text", aliases=names("TRTSTM TR01STM dose_time"), ranked=True),
    _several("exit_date", "EOSDT RFPENDTC LSTALVDT last_contact_date last_contact end_date", "date"),
    _several("died", "DTHFL death dead deceased"),
    _several("death_date", "DTHDT DTHDTC date_of_death", "date"),
    _several("status", "DCSREAS DCDECOD EOSSTT vital_status"),
]
# What tells of a crossover, and so of the arm: in ADAE, and then in ADSL.
PERIOD_FIELDS = [
    Field("arm_at_event", "text", aliases=("TRTA",)),
    Field("period", "text", aliases=names("APERIOD APERIODC"), ranked=True, shared=True),
    _several("phase", "APHASE EPOCH APERIODC"),
]
CROSSOVER_DATE_FIELD = _several(
    "crossover_date", "CROSSDT XOVERDT UNBLNDDT UNBLDT unblinding_date unblinded_date", "date"
)
CROSSOVER_FIELDS = [
    CROSSOVER_DATE_FIELD,
    Field("treatment_1", "text", aliases=("TRT01A",), shared=True),
    *(Field(f"treatment_{n}", "text", aliases=(f"TRT0{n}A",)) for n in LATER_PERIODS),
    *(_several(f"period_{n}_start", f"TR0{n}SDT TR0{n}SDTM AP0{n}SDT AP0{n}SDTM", "date") for n in LATER_PERIODS),
]
# The arm that each person received. The planned arm is never taken in its place.
ACTUAL_ARM_FIELD = Field("actual_arm", "text", aliases=("TRT01A", "ACTARM", "TRTA"))

# Antibody titres, in a plain table or in ADIS.
_TITRE_FIELDS = [
    ID_FIELD,
    Field("visit", "text", aliases=names("AVISIT timepoint time_point visit_name day"), ranked=True),
    Field("titre", "number", aliases=names("AVAL ISSTRESN AVALC titer concentration result value")),
    Field("base", "number", aliases=names("BASE baseline_titre baseline_titer baseline"), ranked=True),
    Field("assay", "text", aliases=names("PARAMCD ISTESTCD PARAM antigen strain serotype analyte"), shared=True),
    Field("assay_label", "text", aliases=("PARAM",), shared=True),
    Field("assay_test", "text", aliases=("ISTESTCD",), shared=True),
    Field("titre_unit", "text", aliases=names("AVALU ISSTRESU unit units")),
    Field("reported", "number", aliases=names("ISSTRESC AVALC ISORRES")),
    Field("lloq", "number", aliases=("ISLLOQ",)),
    Field("uloq", "number", aliases=("ISULOQ",)),
    Field("baseline_flag", "text", aliases=("ABLFL",)),
    Field("derivation", "text", aliases=("DTYPE",)),
    Field("analysed", "text", aliases=("ANL01FL",)),
]
TITRE_FIELDS = [
    *(replace(field, repeats=True) for field in _TITRE_FIELDS),
    Field("visit_number", "number", aliases=names("AVISITN VISITNUM")),
    Field("date", "date", aliases=names("ADT ISDTC sample_date collection_date visit_date")),
]
# These may be in ADSL instead.
RANDOMISED_ARM_FIELD = Field(
    "arm",
    "text",
    aliases=names("TRT01P TRTP treatment_arm treatment_group treatment trt intervention group lot"),
    ranked=True,
    shared=True,
    repeats=True,
)
LOT_FIELD = Field("lot", "text", aliases=names("lot_number batch"), ranked=True, shared=True, repeats=True)
IMMUNOGENICITY_SET_FIELD = Field("population", "text", aliases=names("PPROTFL per_protocol evaluable"))
SAMPLE_SET_FIELD = Field("sample_population", "text", aliases=("PPROTRFL",))  # per protocol, for each row of ADIS

# A diary of solicited reactions: plain, or CDISC's ADFACE, ADCE and VS.
_diary_field = partial(Field, kind="text", repeats=True)
DIARY_FIELDS = [
    replace(ID_FIELD, required=True, repeats=True),
    _diary_field("arm", aliases=names("TRT01A ACTARM actual_arm treatment_arm treatment_group treatment trt")),
    _diary_field("treatment_at_dose", aliases=("TRTA",)),
    _diary_field("population", aliases=("SAFFL",)),
    _diary_field("dose", aliases=names("ATPTREF FATPTREF CETPTREF VSTPTREF dose_number dose_no vaccination injection")),
    _diary_field("day", aliases=names("ATPT FATPT VSTPT ATPTN FATPTNUM VSTPTNUM diary_day day_number")),
    Field("date", "date", aliases=names("ADT ASTDT FADTC CESTDTC VSDTC diary_date onset_date start_date")),
    Field("end_date", "date", aliases=names("AENDT CEENDTC stop_date")),
    Field("dose_date", "date", aliases=names("FARFTDTC CERFTDTC VSRFTDTC APERSDT vaccination_date")),
]
LONG_DIARY_FIELDS = [
    _diary_field("reaction", aliases=names("FAOBJ CETERM CEDECOD VSTEST VSTESTCD symptom solicited_reaction")),
    _diary_field("parameter", aliases=("PARAM",)),
    _diary_field("question", aliases=("FATESTCD", "FATEST")),
    _diary_field("derived", aliases=("DTYPE",)),
    _diary_field("category", aliases=names("PARCAT1 FACAT CECAT VSCAT")),
    _diary_field("kind", aliases=names("PARCAT2 FASCAT CESCAT VSSCAT type")),
    _diary_field("unit", aliases=names("AVALU FASTRESU VSORRESU units")),
    _diary_field("occurred", aliases=names("CEOCCUR occurrence present")),
    _diary_field("grade", aliases=names("ASEV CESEV ASEVN severity intensity")),
    _diary_field("toxicity_grade", aliases=names("ATOXGR CETOXGR")),
    _diary_field(
        "value",
        aliases=names("AVALC FASTRESC VSORRES answer result measurement diameter diameter_mm diameter_cm"),
    ),
    _diary_field("number", aliases=("AVAL",)),
]
DIARY_ADSL_FIELDS = [
    replace(ID_FIELD, required=True),
    replace(ACTUAL_ARM_FIELD, key="arm"),
    Field("population", "text", aliases=("SAFFL", "safety")),
    Field("dose_1", "date", aliases=names("VAX01DT DOSE1DT TRTSDT TR01SDT dose_1_date first_dose_date"), ranked=True),
    *(
        Field(f"dose_{n}", "date", aliases=names(f"VAX0{n}DT DOSE{n}DT dose_{n}_date"), ranked=True)
        for n in range(2, 7)
    ),
]
# The words that place a reaction. Its name must be made of these and `REACTION_FILLERS`, which may be run together.
REACTION_WORDS = {
    "local": (
        "pain painful tenderness tender soreness sore redness erythema swelling swollen induration hardness hardening "
        "lump itching itch itchy itchiness pruritus pruritis bruising bruise ecchymosis haematoma hematoma warmth "
        "axillary axilla underarm lymphadenopathy lymph gland"
    ),
    "systemic": (
        "fever pyrexia feverish feverishness fatigue tiredness tired asthenia lethargy malaise unwell headache chill "
        "shivering shiver rigor myalgia arthralgia muscle muscular joint body abdominal stomach nausea vomiting vomit "
        "diarrhoea diarrhea diarrhœa gastrointestinal rash urticaria hives dizziness sweating sweat cough throat "
        "flulike influenzalike irritability irritable fussiness crying drowsiness drowsy sleepiness sleepy somnolence "
        "appetite anorexia poorfeeding eatinghabit generalised generalized systemic"
    ),
    "other": "antipyretic analgesic medication medicine med reliever paracetamol acetaminophen ibuprofen",
}
REACTION_FILLERS = (
    "new or and of at the in to on worsened worsening loss lost poor decreased reduced increased abnormal unusual "
    "persistent change ache symptom illness feeling general use used taken touch arm skin node s es"
)

# Safety surveillance.
SURVEILLANCE_SETTINGS = ("max_cases", "max_expected", "historical_cases", "historical_time")
WEEK_FIELDS = [
    *(Field(key, "count" if key.endswith("cases") else "number") for key in SURVEILLANCE_SETTINGS),
    Field("outcome", "text", aliases=names("adverse_event event endpoint condition diagnosis aesi")),
    Field("date", "date", aliases=names("week_ending week_starting week_end week_start data_cut"), ranked=True),
    Field(
        "week",
        "date",
        aliases=names("week_number week_no wk epi_week iso_week mmwr_week study_week look period month day test label"),
        ranked=True,
    ),
    Field("ratio", "number", aliases=names("exposure_ratio time_ratio window_ratio")),
    Field("inverse_ratio", "number"),
    Field("risk_share", "number"),
]
# Each amount may be headed as new or as cumulative. The more telling names come first: a bare "exposed" or "vaccine"
# may count people, or name the product. A second candidate with numbers is a question.
AMOUNT_FIELDS = [
    Field(
        "observed",
        "count",
        aliases=names(
            "observed_cases observed_events observed_count total_observed obs obs_cases risk_cases risk_window_cases "
            "cases_risk cases_risk_window cases_in_risk_window risk_interval_cases risk_period_cases risk_events "
            "vaccine_cases exposed_cases cases events n_cases n_events number_of_cases number_of_events case_count "
            "risk_window risk_interval count exposed risk vaccine o"
        ),
    ),
    Field(
        "comparison",
        "count",
        aliases=names(
            "comparison_cases comparison_window_cases cases_in_comparison_window comparison_interval_cases "
            "comparison_period_cases control_cases control_window_cases control_interval_cases control_period_cases "
            "unexposed_cases comparison_window comparison_interval control_window control_interval controls control "
            "unexposed"
        ),
    ),
    Field(
        "expected",
        "number",
        aliases=names("expected_cases expected_events expected_count total_expected exp exp_cases mu0 e"),
    ),
    Field("doses", "number", aliases=names("doses_given doses_administered total_doses vaccinations")),
    Field(
        "risk_time",
        "number",
        aliases=names(
            "risk_person_time risk_days risk_window_days risk_person_days risk_person_years vaccine_time exposed_time "
            "vaccine_participants vaccine_doses vaccinees vaccinated exposed"
        ),
    ),
    Field(
        "comparison_time",
        "number",
        aliases=names(
            "comparison_person_time comparison_window_days control_time control_window_days unexposed_time "
            "control_participants control_doses controls unvaccinated unexposed"
        ),
    ),
    Field("person_time", "number", aliases=names("person_years person_days")),
    Field("all_cases", "count", aliases=names("total_cases total_events total cases")),
]

# A blinded table for a forecast has these too. Its follow-up is timed from enrolment, unless it has a date of a dose.
BLINDED_FIELDS = [
    Field(
        "enrolment_date",
        "date",
        aliases=names("RANDDT enrollment_date enrolled randomisation_date randomization_date rand_date"),
    ),
    Field("start_date", "date"),
    Field("onset_date", "date", aliases=(*ONSET_FIELD.aliases, "event_date")),
    Field(
        "end_date", "date", aliases=(*END_FIELD.aliases, *names("dropout_date withdrawal_date discontinuation_date"))
    ),
    Field("cut_date", "date", aliases=names("cutoff_date cutoff data_cut")),
]

# What a data cut's list of participants takes from ADSL, by its own name for each.
SUBJECT_FIELDS = {
    "arm": Field("TRT01P", "text", aliases=names("ARM TRTP")),
    "received": Field("TRT01A", "text", aliases=("ACTARM",)),
    "randomised": Field(
        "RANDDT",
        "date",
        aliases=names("randomisation_date randomization_date rand_date randomised randomized"),
        ranked=True,
    ),
    "first_dose": Field("TRTSDT", "date", aliases=names("TR01SDT first_dose_date")),
    "status": Field("EOSSTT", "text"),
    "left": Field("EOSDT", "date"),
    "reason": Field("DCSREAS", "text"),
    "died": Field("DTHFL", "text"),
    "death": Field("DTHDT", "date"),
}

# An epidemic curve.
CURVE_FIELDS = [
    Field("date", "date", required=True, aliases=names("date_reported report_date day week week_starting week_ending")),
    Field("rate", "number", required=True, aliases=names("incidence level cases new_cases daily_cases weekly_cases")),
]

# Each kind of table, under the title that the manual gives it.
ROLES = {
    "Counts": COUNT_FIELDS,
    "Interim analyses (looks)": LOOK_FIELDS,
    "Counts of adverse events": EVENT_FIELDS,
    "Participant records": [*RECORD_FIELDS, *TIMED_FIELDS, *DATED_FIELDS],
    "Entry and exit, in a crossover or with episodes": INTERVAL_FIELDS,
    "Adverse events: ADAE": [*ADAE_FIELDS, *PERIOD_FIELDS],
    "Adverse events: ADSL": [*ADSL_FIELDS, ACTUAL_ARM_FIELD, *CROSSOVER_FIELDS],
    "Antibody titres": [*TITRE_FIELDS, RANDOMISED_ARM_FIELD, LOT_FIELD, IMMUNOGENICITY_SET_FIELD, SAMPLE_SET_FIELD],
    "A diary of solicited reactions": [*DIARY_FIELDS, *LONG_DIARY_FIELDS],
    "Solicited reactions: ADSL": DIARY_ADSL_FIELDS,
    "Safety surveillance": [*WEEK_FIELDS, *AMOUNT_FIELDS],
    "Participant records for a forecast": BLINDED_FIELDS,
    "The list of participants, in a data cut": list(SUBJECT_FIELDS.values()),
    "An epidemic curve": CURVE_FIELDS,
}

"""What the field, gsDesign and rpact call a plan's keys, and the line to write in each case.

These words are refused rather than read, since many of them come with another unit or convention.
"""

import re
from typing import NamedTuple


class Synonyms(NamedTuple):
    """The `words` that stand for our `key`, in lower case with no punctuation, and the `advice` that they get."""

    key: str
    words: str
    advice: str


_SYNONYMS = [
    Synonyms(
        "target_ve",
        "targetve ve ve1 trueve assumedve expectedve vaccineefficacy hr hr1 hazardratio",
        'write the VE at which power is computed, such as target_ve = "60%" or target_ve = "HR 0.4"',
    ),
    Synonyms(
        "null_ve",
        "null ve0 h0 hr0 thetah0 margin lowerbound",
        'write the VE under the null hypothesis, such as null_ve = "30%" or null_ve = "HR 0.7"',
    ),
    Synonyms(
        "alpha",
        "sided sides twosided onesided significance significancelevel type1error typeierror",
        "write alpha = 0.025 for a two-sided 0.05, since every test is one-sided",
    ),
    Synonyms("power", "beta type2error typeiierror", "write 1 - beta, such as power = 0.9 for a beta of 0.1"),
    Synonyms(
        "ratio",
        "allocation allocationratio allocationratioplanned randomisation randomization randomisationratio "
        "randomizationratio",
        "write the vaccine : control allocation, such as ratio = 2 for 2:1",
    ),
    Synonyms(
        "looks",
        "k kmax analyses nanalyses numberofanalyses stages interims interimanalyses",
        "write the number of analyses with the final one included, such as looks = 3 for two interim "
        "analyses, or the cases at each, such as looks = [50, 100, 150]",
    ),
    Synonyms(
        "cases",
        "events nevents totalevents targetevents maxnumberofevents totalcases targetcases",
        "write the total, such as cases = 150, or the cases at each analysis, such as looks = [50, 100, 150]",
    ),
    Synonyms(
        "timing",
        "information informationfraction informationfractions informationrates informationtime",
        "write the information fractions, such as timing = [0.5, 0.75, 1] with looks = 3",
    ),
    Synonyms(
        "success",
        "success efficacy upper boundary boundaries sfu typeofdesign spending alphaspending spendingfunction",
        'the efficacy boundary is the section [success], with a line such as function = "obrien-fleming" '
        "(the assumed efficacy is target_ve)",
    ),
    Synonyms(
        "success.function",
        "of obf ldof sfldof asof obrienfleming landemets pocock asp",
        'write function = "obrien-fleming" or "pocock", with rule = "spending" for Lan-DeMets spending or '
        'rule = "classical" for the original boundary',
    ),
    Synonyms(
        "success.parameter", "sfupar gammaa", 'under [success], write lines such as function = "hsd" and parameter = -4'
    ),
    Synonyms(
        "futility",
        "futility lower sfl sflpar test testtype betaspending typebetaspending futilitybounds bindingfutility",
        'the futility boundary is the section [futility], with a line such as rule = "spending" for beta spending; '
        "it is non-binding unless binding = true",
    ),
    Synonyms(
        "enrolment.participants",
        "n size samplesize subjects patients maxnumberofsubjects randomised randomized",
        "under [enrolment], write the sample size of all arms together, such as participants = 20000",
    ),
    Synonyms(
        "enrolment",
        "enrolment enrollment accrual recruitment accrualtime accrualperiod accrualduration accrualrate "
        "accrualintensity enrolmentrate enrollmentrate enrolmentduration",
        "the section is [enrolment], with the sample size and the accrual period on lines such as "
        "participants = 20000 and months = 6",
    ),
    Synonyms(
        "enrolment.follow_up_months",
        "followup followuptime minfup duration studyduration trialduration",
        "for each participant's own follow-up, write a line such as follow_up_months = 12 under [enrolment]; for the "
        "months from the start of the trial to its final analysis, write by = 18 under [goal]",
    ),
    Synonyms(
        "incidence.control_rate",
        "incidence attackrate incidencerate eventrate placeborate hazard lambda lambdac lambda2 pi2",
        "under [incidence], write the control arm's cases per person-year, such as control_rate = 0.02; an attack "
        "rate of 1% in 6 months is about 0.02, and a monthly hazard is multiplied by 12",
    ),
    Synonyms(
        "incidence.dropout_rate",
        "dropout dropouts dropoutrate1 dropoutrate2 eta attrition losstofollowup",
        "under [incidence], write the dropouts per person-year, such as dropout_rate = 0.1 for about 10% a year; a "
        "monthly hazard is multiplied by 12",
    ),
    Synonyms("incidence.lag_days", "lag delay", "under [incidence], write the days until cases count: lag_days = 14"),
    Synonyms("harm.tail", "harmalpha", "write tail = 0.05 for each check, or false_alarm = 0.05 for them all"),
    Synonyms("design", "design", "remove that heading, since keys such as target_ve come before any [section]"),
]


def synonym(word: object) -> Synonyms | None:
    """The entry for a key or a value as someone typed it, such as `kMax` or "O'Brien-Fleming"."""
    plain = re.sub(r"[\W_]", "", str(word).lower())
    return next((entry for entry in _SYNONYMS if plain in entry.words.split()), None)

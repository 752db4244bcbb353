"""Rare events, adverse-event tables and harm bounds."""

from dataclasses import replace

from casesplit.web.fields import Choice, Number, Pair, Several, Whole, whole
from casesplit.web.form import Field, Group, Job, Page
from casesplit.web.pages import shared
from casesplit.web.tables import TableFile

DETECT = Job(
    "detect",
    "Rare event",
    "Find the chance of seeing a rare event at all, or how many people it takes.",
    "safety.detect",
    "safety detect",
    [
        Group(
            "",
            [
                Field("rate", "Risk", "For each participant: 0.02% is 1 in 5,000.", "0.02%", required=True),
                Choice(
                    "find",
                    "Find",
                    "Give the one to get the other.",
                    "chance",
                    choices={"chance": "The chance of seeing it", "people": "The participants needed"},
                    role="form",
                ),
                Whole(
                    "participants",
                    "Participants",
                    "The people vaccinated.",
                    "15000",
                    required=True,
                    when={"find": ["chance"]},
                ),
                Field(
                    "probability",
                    "Chance wanted",
                    "Of seeing at least one event.",
                    "95%",
                    required=True,
                    when={"find": ["people"]},
                ),
            ],
        )
    ],
)

LIMIT = Job(
    "limit",
    "Upper limit",
    "Find how high a risk could still be, after no event or only a few.",
    "safety.limit",
    "safety limit",
    [
        Group(
            "",
            [
                Whole("participants", "Participants", "The people vaccinated.", "15000", required=True),
                Whole("events", "Events", "How many of them had it.", "0", required=True, half=True),
                replace(shared.LEVEL, help="One-sided."),
            ],
        )
    ],
)

POWER = Job(
    "increase",
    "Power",
    "Find the chance that a trial would detect an increase in a risk.",
    "safety.power",
    "safety power",
    [
        Group(
            "",
            [
                Field("rate", "Control risk", "For each participant.", "0.1%", required=True, half=True),
                Number("risk_ratio", "Risk ratio", "Vaccine over control.", "2", required=True, half=True),
                Pair(
                    "participants",
                    "Participants",
                    "The people in each arm.",
                    ("15000", "15000"),
                    kind=whole,
                    required=True,
                    called=shared.PARTICIPANTS.called,
                ),
                Field("alpha", "Alpha", "The one-sided level of Fisher's exact test.", "2.5%"),
            ],
        )
    ],
)

EVENTS = Job(
    "events",
    "Adverse events",
    "Compare a table of adverse events between the arms. It starts with synthetic counts.",
    "safety.events",
    "safety events",
    [
        Group(
            "",
            [
                TableFile(
                    "table",
                    "Table",
                    "A row for each event: label, vaccine_cases, control_cases, vaccine_participants and "
                    "control_participants.",
                    shared.example_text("synthetic-adverse-events.csv"),
                    name="events.csv",
                    role="positional",
                    required=True,
                ),
                replace(shared.PARTICIPANTS, help="If the table does not give them."),
                Field("fdr", "False discoveries", "The rate allowed among flagged events.", "5%", half=True),
                shared.LEVEL,
            ],
        ),
        shared.reading("label", "vaccine_cases", "control_cases"),
    ],
)

HARM = Job(
    "harm",
    "Harm bound",
    "Set an alarm for a vaccine that makes the disease worse, checked at every case.",
    "safety.harm",
    "safety harm",
    [
        Group(
            "",
            [
                Whole("min_cases", "From case", "The first check.", "5", half=True),
                Whole("max_cases", "To case", "The last check.", "15", required=True, half=True),
                Choice(
                    "set_by",
                    "Set the alarm by",
                    "Many checks at 5% add up to more than 5% false alarms.",
                    "each",
                    choices={"each": "The level of each check", "all": "The false alarms over all checks"},
                    role="form",
                ),
                Field(
                    "tail",
                    "Level of each check",
                    "A one-sided binomial tail.",
                    "5%",
                    required=True,
                    when={"set_by": ["each"]},
                ),
                Field(
                    "false_alarm",
                    "False alarms",
                    "The chance of any, for a vaccine that does nothing.",
                    "5%",
                    required=True,
                    when={"set_by": ["all"]},
                ),
                shared.RATIO,
                Several("at", "Harmful VEs", "-100% doubles the risk.", "-100% -300%", called=["ve"]),
            ],
        )
    ],
)

PAGE = Page("safety", "Safety", [DETECT, LIMIT, POWER, EVENTS, HARM])

"""Monitoring and safety."""

from collections.abc import Iterator

from casesplit import safety
from casesplit.core.files import example
from casesplit.designs.solve import sole_design
from casesplit.monitoring.monitor import monitor_endpoint
from casesplit.plan.plan import Plan, read_plan
from casesplit.validation.check import Check, as_printed

_INDEPENDENT = "an independent computation"
_R = "R, from the defining equation"


def checks() -> Iterator[Check]:
    yield from _monitoring()
    yield from _after_two_looks()
    yield from _by_a_model()
    yield from _safety()
    yield from _adverse_events()


def _monitoring() -> Iterator[Check]:
    """Pfizer's plan, on the analyses that it had and on some that it might have had."""
    pfizer = sole_design(read_plan(example("pfizer.toml")))
    history = monitor_endpoint(pfizer, example("pfizer-looks.csv"))
    for look, bound in enumerate((26, 56)):
        case = f"Pfizer as run: boundary at analysis {look + 1}"
        yield Check("monitoring", case, _INDEPENDENT, bound, history.bounds.success[look], 0)
    yield as_printed("monitoring", "Pfizer as run: alpha", _INDEPENDENT, "0.01905", history.alpha)
    predictive = monitor_endpoint(pfizer, [(20, 42)]).predictive_final or 0
    yield as_printed("predictive probability", "20 v 42", _INDEPENDENT, "0.53124", predictive)
    power = monitor_endpoint(pfizer, [(40, 80)]).conditional_power or 0
    yield as_printed("conditional power", "40 v 80, at 60%", "R, pbinom", "0.6296892", power)
    adjusted = monitor_endpoint(pfizer, [(8, 86)]).adjusted
    assert adjusted is not None
    yield as_printed(
        "stage-wise interval", "8 v 86 at the first analysis: lower", _INDEPENDENT, "0.808", adjusted.lower
    )
    yield as_printed(
        "stage-wise interval", "8 v 86 at the first analysis: upper", _INDEPENDENT, "0.961", adjusted.upper
    )


def _safety() -> Iterator[Check]:
    """Rare events, and the harm boundary in Pfizer's protocol."""
    seen = safety.detect(rate="0.02%", participants=15000).probability
    yield as_printed("rare event", "1 in 5,000 among 15,000", _INDEPENDENT, "0.9502", seen)
    needed = safety.detect(rate="0.02%", probability=0.95).participants
    yield Check("rare event", "participants for 95%", _INDEPENDENT, 14978, needed, 0)
    upper = safety.limit(participants=3000).upper
    yield as_printed("rare event", "upper limit after 0 in 3,000", _INDEPENDENT, "0.000998", upper)
    alarm = safety.harm(tail=0.05, min_cases=5, max_cases=15)
    source, published = "Pfizer's protocol C4591001", (5, 6, 7, 7, 8, 9, 9, 10, 10, 11, 12)
    for cases, expected, obtained in zip(alarm.rule.cases, published, alarm.rule.bounds, strict=True):
        yield Check("harm boundary", f"Pfizer, at {cases} severe cases", source, expected, obtained, 0)
    yield as_printed("harm boundary", "Pfizer: false alarms", _INDEPENDENT, "0.079", alarm.false_alarm)


def _after_two_looks() -> Iterator[Check]:
    run = monitor_endpoint(read_plan(example("pfizer.toml")), [(9, 23), (13, 49)])
    expected = {"p_value": "0.0066923", "lower": "0.4165915", "median": "0.7055965", "upper": "0.8580797"}
    for name, printed in expected.items():
        yield as_printed(
            "stage-wise interval", f"13 v 49 at analysis 2: {name}", _R, printed, getattr(run.adjusted, name)
        )
    yield as_printed("repeated interval", "13 v 49 at a nominal 0.0041: lower", _R, "0.4006548", run.repeated.lower[1])
    yield as_printed("confidence sequence", "13 v 49: lower", _R, "0.3227867", run.sequence[0][1])


def _by_a_model() -> Iterator[Check]:
    plan = Plan(target_ve=0.6, looks=[50, 100, 150], success={"statistic": "cox"})
    table: dict[str, list[float]] = {
        "vaccine_cases": [16, 27],
        "control_cases": [34, 73],
        "log_ratio": [-0.75, -1],
        "se": [10**-0.5, 20**-0.5],
    }
    power = monitor_endpoint(plan, {column: values[:1] for column, values in table.items()}).conditional_power or 0
    yield as_printed("conditional power", "a Cox model at 50 of 150 cases", "gsDesign 3.9, gsCP", "0.829916", power)
    adjusted = monitor_endpoint(plan, table).adjusted
    expected = {"p_value": "0.00206379", "lower": "0.429085", "median": "0.631894", "upper": "0.762566"}
    for name, printed in expected.items():
        case = f"a Cox model at analysis 2: {name}"
        yield as_printed("stage-wise interval", case, "rpact 4.4", printed, getattr(adjusted, name))


def _adverse_events() -> Iterator[Check]:
    events = safety.events(example("synthetic-adverse-events.csv"))
    assert isinstance(events, safety.AdverseEvents)
    row = 7  # the event with 4 v 0
    for name, source, printed in (
        ("p_value", "R, fisher.test", "0.0624875"),
        ("q_value", "R, p.adjust", "0.1249750"),
        ("difference_lower", "R, from prop.test's limits", "-3.682689e-05"),
    ):
        yield as_printed("adverse events", f"4 v 0 of 15,000: {name}", source, printed, events.statistics[name][row])
    tripled = safety.power(rate="0.1%", risk_ratio=3, participants=15000)
    yield as_printed("power for an increase", "0.1% to 0.3% in 15,000 an arm", _R, "0.9727685", tripled.power)

import math
import pickle
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import casesplit as cs
from casesplit.cli.options import as_flag
from casesplit.core import checks
from casesplit.core.errors import option, worded_by
from casesplit.core.options import declared
from casesplit.core.percent import fraction, risk


def test_a_wrong_keyword_is_named_with_the_nearest():
    with pytest.raises(TypeError, match="analyze has no option levle; did you mean level") as caught:
        cs.analyze(8, 162, levle=0.9)
    assert isinstance(caught.value, cs.InputError)


def test_none_is_not_given():
    assert cs.analyze(8, 162, level=None, prior=None).to_dict() == cs.analyze(8, 162).to_dict()


def test_an_error_has_fields_that_survive_a_worker():
    with pytest.raises(cs.InputError) as caught:
        cs.analyze(8, 162, null=30)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.field, error.problem, error.remedy) == ("null", "null is 30", "write 30% or 0.3")


def test_each_interface_words_an_option_its_own_way(cli):
    with pytest.raises(cs.InputError, match=r"as in ve='94\.5%'"):
        cs.decode(94)
    assert "as in --ve 94.5%" in cli("decode --cases 94").refusal
    with worded_by(as_flag):
        assert option("columns", {"id": "Subject no"}) == "--column 'id=Subject no'"


def test_options_are_declared_by_the_signature_and_docstring():
    options = declared(cs.analyze)
    assert (options["level"].kind, options["level"].default_text) == ("percent", "95%")
    assert (options["thresholds"].many, options["time"].kind) == (True, "pair")
    assert "mid-p" in options["method"].choices
    assert options["null"].help == "The VE under the null hypothesis. Give 0 to test against no effect."


def test_values_are_read_as_people_type_them():
    assert (checks.amount("ratio", "2:1"), checks.amount("ratio", "1/4"), fraction("null", "3/10")) == (2, 0.25, 0.3)
    assert checks.pair("cases", "5 versus 90") == checks.pair("cases", "5v90") == ("5", "90")
    assert [risk("rate", text) for text in ("1 in 50,000", "2 per 100 000", "1/50000", "0.002%")] == [2e-5] * 4


@pytest.mark.parametrize("text", ["1 in 0", "3 in 2", "1 in", "0 in 5", "1 in 5,0", "1/0"])
def test_an_impossible_risk_is_refused(text):
    with pytest.raises(cs.InputError, match="rate is"):
        risk("rate", text)


@given(st.text("0123456789 ,.:/%-einprv\N{MINUS SIGN}", max_size=14) | st.text(max_size=8))
@settings(max_examples=400)
def test_typed_text_gives_a_value_or_a_message(text):
    for read in (risk, fraction, checks.amount):
        with suppress(cs.InputError):
            assert math.isfinite(read("value", text))
    with suppress(cs.InputError):
        assert len(checks.pair("value", text)) == 2

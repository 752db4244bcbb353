"""Whatever is typed or saved, the parsers give finite values or an InputError."""

import contextlib
import math
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import casesplit as cs
from casesplit.core.percent import as_typed, fraction
from casesplit.data.counts import read_counts
from casesplit.data.dates import one_date
from casesplit.data.numerals import parse_numbers


def joined(*pieces, most):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=most).map("".join)


@settings(max_examples=500)
@given(joined(*"0159.,%-+e ", "999", "nan", "\N{ARABIC-INDIC DIGIT THREE}", most=8))
def test_percentages(text):
    with contextlib.suppress(cs.InputError):
        value = fraction("x", text)
        assert math.isfinite(value)
        assert fraction("x", as_typed(value)) == value


@settings(max_examples=500)
@given(joined(*"0123/-.T: ²", "2020", "31", "12", "Nov", "sept", "44149", most=9))
def test_dates(text):
    with contextlib.suppress(cs.InputError):
        assert 1900 <= one_date("x", text).year < 2200


@given(st.integers(0, 10**12), st.sampled_from([",.", ".,", " ,", " .", "'."]))
def test_numbers_survive_any_locale(hundredths, marks):
    text = f"{hundredths // 100:,}".replace(",", marks[0]) + f"{marks[1]}{hundredths % 100:02}"
    assert parse_numbers(pl.Series([text]), marks[1])[0] == hundredths / 100


HEADER = "label,vaccine_cases,control_cases,vaccine_time,control_time\n"
noise = joined(*',;\t"\n\r\x00 12.', "1,2", "a,1,2,3,4\n", "vaccine_cases", "Placebo cases", "1e999", "NA", most=12)


@settings(max_examples=400)
@given(noise, st.sampled_from([HEADER, HEADER.replace(",", ";"), ""]), noise, st.sampled_from(["utf-8", "utf-16"]))
def test_finding_the_header(before, header, after, encoding):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(cs.InputError):
        path = Path(folder, "a.csv")
        path.write_bytes((before + header + after).encode(encoding))
        assert np.isfinite(read_counts(path).split.ratio).all()


@given(
    st.binary(max_size=200),
    st.sampled_from([b"", b"PK\x03\x04", b"PAR1", b"\xff\xfe"]),
    st.sampled_from(["csv", "xlsx", "parquet", "xpt", "sas7bdat"]),
)
def test_files_that_are_not_tables(content, start, suffix):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"a.{suffix}")
        path.write_bytes(start + content)
        try:
            read_counts(path)
        except cs.InputError as error:
            assert path.name in str(error)
        else:
            raise AssertionError("noise was read as a table")

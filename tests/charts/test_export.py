from xml.etree import ElementTree

import polars as pl
import pytest

import casesplit as cs


def svg_text(result, tmp_path, chart=None):
    cs.plot(result, chart, file=tmp_path / "a.svg")
    return "\n".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


@pytest.mark.parametrize("chart", ["posterior", "share"])
@pytest.mark.parametrize("counts", [(8, 162), (0, 0), (0, 30), (5, 0), (400_000, 600_000)])
def test_the_posterior_chart_marks_interval_and_null(counts, chart, tmp_path):
    text = svg_text(cs.analyze(*counts), tmp_path, chart)
    assert "95% credible interval" in text
    assert "Null: VE 30%" in text


def test_the_forest_plot_keeps_labels_as_text_and_draws_arrows(tmp_path):
    frame = pl.DataFrame(
        {"label": ["</script>\x00", "same", "same"], "vaccine_cases": [1, 0, 2], "control_cases": [0, 0, 30]}
    )
    result = cs.analyze_table(frame)
    text = svg_text(result, tmp_path)
    assert "</script>" in text
    assert text.count("same") == 2
    spec = cs.plot(result, file=tmp_path / "a.html").to_dict()
    arrows = next(layer for layer in spec["layer"] if layer["mark"].get("shape") == "triangle-left")
    assert len(spec["datasets"][arrows["data"]["name"]]) == 1  # 0 v 0 has no interval
    assert "</script" not in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize(("suffix", "start"), [(".png", b"\x89PNG"), (".PDF", b"%PDF")])
def test_formats(suffix, start, tmp_path):
    cs.plot(cs.analyze(8, 162), file=tmp_path / f"a{suffix}")
    assert (tmp_path / f"a{suffix}").read_bytes().startswith(start)


def test_a_notebook_shows_a_chart_without_the_network():
    shown = cs.plot(cs.analyze(8, 162))._repr_mimebundle_(include=None, exclude=None)
    assert list(shown) == ["image/svg+xml"]
    assert "<script" not in shown["image/svg+xml"]

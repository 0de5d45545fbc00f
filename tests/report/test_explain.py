from html.parser import HTMLParser

import numpy as np
import pytest
from oracle import noise

import jitk
from bench.programs import workloads

LARGE = noise(1500, 1000)


def test_a_replayed_function():
    text = str(jitk.jit(workloads.heat).explain(jitk.Spec((512, 512)), 100))
    assert (
        "heat is replayed" in text and "100 launches" in text and "u[1:-1, 1:-1] += 0.2" in text and "multiply" in text
    )
    assert len(text.splitlines()) < 30


def test_what_numpy_ran_and_why():
    def function(x):
        y = np.exp(x) + 1
        return np.sqrt(abs(np.fft.rfft(y, 1001).real)) * 2

    report = jitk.jit(function).explain(LARGE).to_dict()
    (step,) = report["numpy"]
    assert (report["mode"], step["name"], len(report["kernels"])) == ("replayed", "numpy.fft.rfft", 2)
    assert step["line"]["line"] == function.__code__.co_firstlineno + 2 and step["remedy"]


def test_a_full_sort_is_reported():
    assert [step.name for step in jitk.jit(lambda x: np.sort(np.exp(x))).explain(LARGE).numpy] == ["numpy.sort"]


def test_reports_write_to_no_array():
    def function(x):
        x += 1
        if x.sum() > 0:
            x[0].sort()

    x = LARGE.copy()
    jitk.jit(function).explain(x), jitk.jit(function).source(x)
    assert np.array_equal(x, LARGE)


def test_a_spec_has_no_values():
    with pytest.raises(jitk.UnsupportedError, match="Spec"):
        jitk.jit(lambda x: x * len(str(x.sum()))).source(jitk.Spec(5))


def test_a_notebook_gets_a_picture_and_escaped_text():
    def function(x):
        y = np.exp(x) * 2  # <script>alert(1)</script>
        return np.fft.fft(y, 1001).real + 1  # <img src=x>

    function.__name__ = "<marquee>"
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(jitk.jit(function).explain(LARGE)._repr_html_())
    assert "svg" in tags and not {"script", "img", "marquee"} & set(tags)
    assert all(text in "".join(texts) for text in ("<script>alert(1)</script>", "<marquee>", "const word *arg"))

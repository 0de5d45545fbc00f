"""Loops compile wherever their text can be found, and run as written where it cannot."""

import doctest
import importlib
import linecache
import pickle
import subprocess
import sys
import warnings
import zipfile
import zipimport

import numpy as np
import pytest
from oracle import assert_same, check, noise
from processes import run

import jitk

LOOP = """
def smooth(x):
    total = 0.0
    for v in x:
        total = total * 0.5 + v
    return total
"""
X = noise(3000)
REPORT = "print(*[loop.is_compiled for loop in jitk.jit(smooth).explain(np.ones(3000)).loops])"


def assert_loop_compiles(function):
    jitted = check(function, X)
    assert jitted.stats.traces == 1
    assert [loop.is_compiled for loop in jitted.explain(X).loops] == [True]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes a module, and imports or reloads it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text):
        (tmp_path / "filters.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.reload(sys.modules["filters"]) if "filters" in sys.modules else __import__("filters")

    yield load
    sys.modules.pop("filters", None)


def test_functions_from_before_and_after_a_reload(load):
    module = load(LOOP + LOOP.replace("smooth", "other"))
    assert_loop_compiles(module.smooth)
    old = module.other
    assert_loop_compiles(load(LOOP.replace("0.5", "0.125")).smooth)
    assert_loop_compiles(old)


def test_a_report_quotes_the_reloaded_text(load):
    for name in ("first", "second"):
        function = load(f"def f({name}):\n    return hash(float({name}.sum()))\n").f
        assert f"{name}.sum()" in str(jitk.jit(function).explain(X))


def test_a_file_that_is_edited_between_the_decorator_and_the_first_call(load, tmp_path):
    jitted = load(f"import jitk\n@jitk.jit(strict=True){LOOP}").smooth
    (tmp_path / "filters.py").write_text(LOOP.replace("0.5", "0.125"))
    assert_same(jitted(X), jitted.__wrapped__(X))
    assert jitted.explain(X).loops[0].is_compiled


def test_a_function_that_an_edit_has_only_moved(load, tmp_path):
    function = load(LOOP).smooth
    (tmp_path / "filters.py").write_text("import os\n\n" + LOOP)
    assert_loop_compiles(function)


@pytest.mark.parametrize("edit", [("0.5", "0.125"), ("(x)", "(*x)"), ("total = 0.0", "nonlocal total"), (":", "")])
def test_text_that_is_not_the_codes_is_never_used(load, tmp_path, edit):
    function = load(LOOP).smooth
    (tmp_path / "filters.py").write_text(LOOP.replace(*edit))
    check(function, X[:50], strict=False)


def test_a_zip_file_that_is_replaced(tmp_path):
    for factor in ("0.5", "0.125"):
        with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
            archive.writestr("zipped.py", LOOP.replace("0.5", factor))
        (importer := zipimport.zipimporter(str(tmp_path / "app.zip"))).invalidate_caches()
        spec = importer.find_spec("zipped")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        assert_loop_compiles(module.smooth)


def test_asserts_that_pytest_rewrote_keep_their_messages():
    def smooth(x):
        assert x.ndim == 1 and len(x) > 2, "one row"
        total = 0.0
        for v in x:
            assert v < 50
            total = total * 0.5 + v
        return total

    assert_loop_compiles(smooth)
    with pytest.raises(AssertionError, match=r"one row\n.*2 > 2"):
        jitk.jit(smooth)(X[:2])
    with pytest.raises(AssertionError, match=r"77.* < 50"):
        jitk.jit(smooth)(np.append(X, 77.0))


class _Filter:
    __DECAY = 0.5

    def __init__(self):
        self.__gain, self.__last = 2.0, np.float64(0)

    def smooth(self, __x):
        __total = 0.0
        for v in __x:
            __total = self.__step(__total, v)
        self.__last = __total
        return __total

    def __step(self, total, v):
        return total * _Filter.__DECAY + self.__gain * v


def test_private_names_in_methods():
    assert_loop_compiles(_Filter().smooth)
    check(_Filter.smooth, lambda: [_Filter(), X])


@pytest.mark.skipif(sys.version_info < (3, 12), reason="there are no type parameters")
def test_type_parameters(load):
    generic = LOOP.replace("smooth(x)", "smooth[T, *Ts](x: T)")
    assert_loop_compiles(load(generic).smooth)
    assert_loop_compiles(
        load(generic.replace("total = 0.0", "def same[U](u: U) -> T: return u\n    total = 0.0")).smooth
    )
    method = generic.replace("(x: T)", "(self, x: S)").replace("\n", "\n    ")
    assert_loop_compiles(load(f"class Filter[S]:{method}").Filter().smooth)


def test_warnings_about_syntax_do_not_come_again(load):
    with pytest.warns((SyntaxWarning, DeprecationWarning)):
        function = load(LOOP.replace("total = 0.0", "'\\d'; total = 1.0 if x.ndim is () else 0.0")).smooth
    with warnings.catch_warnings(action="error"):
        filters = list(warnings.filters)
        assert jitk.jit(function).explain(X).loops[0].is_compiled
        assert warnings.filters == filters


def test_a_doctest():
    lines = [f"... {line}" for line in LOOP.strip().splitlines()]
    text = "\n".join([lines[0].replace("...", ">>>"), *lines[1:], ">>> assert_loop_compiles(smooth)"])
    example = doctest.DocTestParser().get_doctest(text, {"assert_loop_compiles": assert_loop_compiles}, "t", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 2)


def test_a_command_line():
    assert run(script=f"import jitk, numpy as np{LOOP}{REPORT}") == ["True"]


@pytest.mark.skipif(sys.version_info < (3, 13), reason="the prompt does not keep its input")
def test_the_interactive_prompt():
    typed = f"import jitk, numpy as np{LOOP}\n{REPORT}\n"
    assert subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True).stdout == "True\n"


@pytest.mark.skipif(not importlib.util.find_spec("IPython"), reason="IPython is not installed")
def test_notebook_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = ["import jitk, numpy as np", LOOP, REPORT, "%%time" + LOOP.replace("0.5", "0.25"), REPORT]
    script = f"import IPython\nfor cell in {cells}: IPython.InteractiveShell.instance().run_cell(cell, True)"
    assert run(script=script).count("True") == 2


def test_a_pickle_carries_notebook_cells_to_a_worker(monkeypatch):
    cloudpickle, notebook = pytest.importorskip("cloudpickle"), {"__name__": "__main__"}
    for file, text in {"/cells/1.py": LOOP, "/cells/2.py": "def twice(x):\n    return 2 * smooth(x)\n"}.items():
        monkeypatch.setitem(linecache.cache, file, (len(text), None, text.splitlines(keepends=True), file))
        exec(compile(text, file, "exec"), notebook)
    sent = cloudpickle.dumps(jitk.jit(notebook["twice"]))
    linecache.clearcache()
    assert [loop.is_compiled for loop in pickle.loads(sent).explain(X).loops] == [True]


@pytest.mark.parametrize("step", ["s += float(v)", "s = s * 0.5 + v", "s += int(v * 9)", "s = max(s, v.item())"])
def test_a_long_loop_with_no_source(step):
    exec(f"def total(x):\n    s = 0\n    for v in x:\n        {step}\n    return s", made := {})
    check(made["total"], X, strict=False)

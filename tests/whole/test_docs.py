import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from jitk.backend import host
from jitk.codegen.schedule.target import BASELINE
from jitk.dispatch.traced import TracedCall
from jitk.replay.printer import Printer
from tools import supported

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_table_of_functions_is_current():
    page = (ROOT / "docs" / "functions.md").read_text(encoding="utf-8")
    if f"{supported.SERIES}." not in page:
        pytest.skip("the page was made with another NumPy, which has other functions")
    assert page == supported.page() + "\n", "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path):
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", text, re.S)):
        (path := tmp_path / f"example_{number}.py").write_text(example, encoding="utf-8")  # loops need their source
        exec(compile(example, str(path), "exec"), scope)
    assert not [link for link in re.findall(r"\]\(([^)#:]+)[#)]", text) if not (page.parent / link).exists()]


def stages_of_the_example(folder):
    text, x = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), np.full(100_000, 9, "f4")
    (path := folder / "example.py").write_text(re.search(r"```python\n(.*?)```", text, re.S)[1], encoding="utf-8")
    function = runpy.run_path(str(path))["flatten"]
    stages = {stage: function.explain(x).stage(stage) for stage in ("graph", "simplified", "loops", "c")}
    (call := TracedCall(function.__wrapped__, (x,), {}, function._backend, function._current_policy())).run()
    return stages | {"replay": Printer().function(*call.records)}


def unnumbered(text):
    """A replay has more guards, and so other names, while the process has other threads."""
    return re.sub(r"\b([cv])\d+\b", r"\1", text)


def test_the_example_of_the_architecture_is_current(monkeypatch, tmp_path):
    monkeypatch.setattr(host, "host_target", lambda: BASELINE)
    text, stages = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), stages_of_the_example(tmp_path)
    listings = re.findall(r"```\w+ (\w+)\n(.*?)\n```", text, re.S)
    assert {stage for stage, _ in listings} == set(stages)
    for stage, listing in listings:
        for excerpt in re.split(r"\n +\.\.\.", listing):
            assert unnumbered(excerpt) in unnumbered(stages[stage])


@pytest.mark.parametrize("page", ["architecture.md", "developing.md"])
def test_the_files_that_a_page_names_exist(page):
    files = [
        path.as_posix() for top in ("jitk", "codegen", "runtime", "tests", "tools") for path in (ROOT / top).rglob("*")
    ]
    named = re.findall(r"`([\w/]+\.(?:py|c|h))`", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    assert not [name for name in named if name != "immintrin.h" and not any(x.endswith(f"/{name}") for x in files)]

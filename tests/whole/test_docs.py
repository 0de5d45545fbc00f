import re
from pathlib import Path

import numpy as np
import pytest

from jitk.backend import host
from jitk.codegen.schedule.target import BASELINE
from jitk.dispatch.traced import TracedCall
from jitk.replay.printer import Printer
from jitk.trace.trace import Policy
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


def stages_of_the_example():
    text, x = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), np.ones(1000, "f4")
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], scope := {"__name__": "example"})
    function = scope["gain"]
    stages = {stage: function.explain(x).stage(stage) for stage in ("graph", "simplified", "loops", "c")}
    (call := TracedCall(function.__wrapped__, (x,), {}, function._backend, Policy())).run()
    stages |= {"c": stages["c"][stages["c"].index("void gain") :], "replay": Printer().function(*call.records)}
    return {stage: re.sub(r"# line \d+: *\n", "", text).strip() for stage, text in stages.items()}


def test_the_example_of_the_architecture_is_current(monkeypatch):
    monkeypatch.setattr(host, "host_target", lambda: BASELINE)
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert dict(re.findall(r"```\w+ (\w+)\n(.*?)\n```", text, re.S)) == stages_of_the_example()

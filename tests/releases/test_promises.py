"""What was written for a release, or stored by it, works in every later one."""

import re
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_same

import jitk

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/examples.md"))
PAGES = {
    f"{release.name} {page.split()[0]}": page
    for release in RELEASES
    for page in (release / "examples.md").read_text(encoding="utf-8").split("\n## ")[1:]
}


@pytest.mark.parametrize("name", PAGES)
def test_examples_run_as_they_were(name):
    scope, examples = {"__name__": "example"}, re.findall(r"```python\n(.*?)```", PAGES[name], re.S)
    assert examples
    for example in examples:
        exec(example, scope)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_optimizer_state_opens_whole(release, name):
    """The release wrote its state, then took one more step, and wrote the parameters before and after that."""
    with np.load(release / f"{name}.npz") as state, np.load(release / f"{name}-step.npz") as step:
        stored, arrays = dict(state), list(step.values())
    optimizer = getattr(jitk.optim, name)(params := arrays[:2])
    optimizer.load_state_dict(stored)
    assert_same({key: np.asarray(value) for key, value in optimizer.state_dict().items()}, stored)
    optimizer.step([x * x + 1 for x in params])
    assert_same(params, arrays[2:], ulp=2)

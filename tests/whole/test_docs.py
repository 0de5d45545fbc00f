import re
from pathlib import Path

import pytest

from tools import supported

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_table_of_functions_is_current():
    page = (ROOT / "docs" / "functions.md").read_text(encoding="utf-8")
    if f"{supported.SERIES}." not in page:
        pytest.skip("the page was made with another NumPy, which has other functions")
    assert page == supported.page() + "\n", "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for example in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(example, scope)
    assert not [link for link in re.findall(r"\]\(([^)#:]+)[#)]", text) if not (page.parent / link).exists()]

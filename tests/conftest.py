import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """One kernel cache for the run, shared by its workers and apart from the user's."""
    folder = tmp_path_factory.getbasetemp()
    os.environ["JITK_CACHE_DIR"] = str((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "kernels")
    os.environ.pop("JITK_DISABLE", None)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JITK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"

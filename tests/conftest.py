import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or fills the user's cache, or depends on the user's settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AKG_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("AKG_CACHE_MB", raising=False)
        patch.delenv("AKG_NUM_THREADS", raising=False)
        yield

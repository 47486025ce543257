"""Makes every test independent of the host, the user's settings, and the way that pytest was started."""

import os
import signal

import pytest

from akg.backends.cpu import targets

# Schedules follow the number of cores and their speed and their caches, so the target `cpu` always describes these.
UNITS, CACHES = 2, {1: 32 << 10, 2: 512 << 10, 3: 16 << 20}
USER_SETTINGS = (
    *("AKG_CACHE_MB", "AKG_NUM_THREADS"),
    *("OMP_PROC_BIND", "OMP_PLACES", "OMP_NUM_THREADS", "GOMP_CPU_AFFINITY", "KMP_AFFINITY", "JAX_ENABLE_X64"),
    *("COLUMNS", "FORCE_COLOR", "PY_COLORS", "GITHUB_ACTIONS"),  # they change what the command line prints
)
ALLOWED_SKIP = "missing hardware:"


def pytest_configure():
    targets.host_resources = lambda: (UNITS, CACHES)
    targets.FITTED.clear()
    for name in USER_SETTINGS:
        os.environ.pop(name, None)
    # A shell's background job ignores SIGINT, and so would every process that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AKG_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return failed_if_skipped((yield))


def failed_if_skipped(report):
    """A test that lacks a program or a package has found a fault in the set-up."""
    if report.skipped and ALLOWED_SKIP not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"only a reason that starts with {ALLOWED_SKIP!r} may skip a test: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report

"""A plugin, `pytest -p absent`, that skips the tests that need a package which is not installed.

It is for GPU machines on which little can be installed. The reason for the skip names the package, and the
other tests of the same file still run.
"""

import builtins
from importlib import util
from pathlib import Path

import pytest

real_import = builtins.__import__


class Absent:
    """A placeholder for anything imported from a missing package. Calling it skips the test."""

    def __init__(self, package):
        self._package = package

    def __getattr__(self, name):
        if name.startswith(("_", "pytest")):  # pytest searches every object for its own marks.
            raise AttributeError(name)
        return self

    def __call__(self, *args, **keywords):
        __tracebackhide__ = True
        pytest.skip(f"{self._package} is not installed", allow_module_level=True)


def absent_package(error):
    """The missing package that caused `error`. None if the package is installed but the name is wrong."""
    package = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    return package if package and util.find_spec(package) is None else None


def import_or_placeholder(name, globals=None, locals=None, fromlist=(), level=0):
    try:
        return real_import(name, globals, locals, fromlist, level)
    except ModuleNotFoundError as error:
        # Only test files get a placeholder. Libraries must still see that the package is missing.
        importer = Path((globals or {}).get("__file__") or "")
        if importer.is_relative_to(Path(__file__).parent) and (package := absent_package(error)):
            return Absent(package)
        raise


def pytest_load_initial_conftests(early_config):
    builtins.__import__ = import_or_placeholder
    early_config.add_cleanup(lambda: setattr(builtins, "__import__", real_import))


def pytest_collection_finish():
    builtins.__import__ = real_import


def skipped_if_absent(report, error, path):
    if report.failed and (package := absent_package(error)):
        report.outcome, report.longrepr = "skipped", (str(path), 1, f"{package} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return skipped_if_absent(report, report.failed and report.call.excinfo.value.__cause__, collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return skipped_if_absent((yield), call.excinfo and call.excinfo.value, item.path)

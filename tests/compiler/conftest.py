import os
import shutil

import pytest


@pytest.fixture(scope="session")
def find_executable():
    """Return a PATH lookup that skips the test, or fails it under CI, on a miss."""

    def find_first(*names):
        if path := next(filter(None, map(shutil.which, names)), None):
            return path
        abort = pytest.fail if os.environ.get("CI") else pytest.skip
        abort(f"the navigator's tests need `{names[0]}` on PATH")

    return find_first


@pytest.fixture(scope="module")  # Playwright occupies the thread's event loop meanwhile
def browser(find_executable):
    from playwright.sync_api import sync_playwright

    from benchmarks.navigator import QUIET_CHROMIUM

    executable = find_executable("chromium", "chromium-browser")
    with sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=executable, args=QUIET_CHROMIUM
        )
        yield chromium
        chromium.close()

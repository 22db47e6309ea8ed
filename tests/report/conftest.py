import shutil

import pytest
from playwright.sync_api import Error, sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        except Error as error:
            pytest.skip(f"Chromium did not start; `playwright install chromium` installs it: {error.message[:200]}")
        yield chromium
        chromium.close()

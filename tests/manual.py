"""The code blocks of the manual, for the tests that run them."""

import re
import shutil

import pytest

from tests.servers import ROOT

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found

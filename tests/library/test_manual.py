import json
import re
from pathlib import Path

import pytest

from ensembles.methods import ALGORITHMS, params

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


def test_the_examples_run_as_written():
    exec("\n".join(blocks("library.md", "python")), {})
    for block in blocks("algorithms.md", "json"):
        params.build(task="classification", **json.loads(block))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_parameter_is_in_the_manual(algorithm):
    page = (DOCS / "algorithms.md").read_text("utf-8")
    names = [algorithm, *params.schema(algorithm).model_fields]
    assert [name for name in names if f"`{name}`" not in page] == []

import json

import pytest

from ensembles.methods import ALGORITHMS, params
from tests.manual import blocks
from tests.servers import ROOT


def test_the_examples_run_as_written():
    exec("\n".join(blocks("docs/library.md", "python")), {})
    for block in blocks("docs/algorithms.md", "json"):
        params.build(task="classification", **json.loads(block))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_parameter_is_in_the_manual(algorithm):
    page = (ROOT / "docs/algorithms.md").read_text("utf-8")
    names = [algorithm, *params.schema(algorithm).model_fields]
    assert [name for name in names if f"`{name}`" not in page] == []

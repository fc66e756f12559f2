"""Previews say what a request would do, and store nothing."""

import pytest

from tests.service.helpers import ok


def test_a_preview_reads_a_file_and_stores_nothing(api):
    file = {"file": ("only-previewed.csv", b"id;price\n7;1,5\n8;2,5\n")}
    columns = ok(api.post("/datasets/preview", files=file))["columns"]
    assert [(one["name"], one["max"]) for one in columns] == [("id", 8), ("price", 2.5)]
    preview = ok(api.post("/train/preview", files=file, data={"target": "price"}))
    assert (preview["task"], preview["recipe"]["target"]) == ("regression", "price")
    stored = ok(api.get("/datasets"))["datasets"]
    assert "only-previewed.csv" not in [one["filename"] for one in stored]


@pytest.mark.parametrize("content", [b"a,b\n", b"[]", b"[{}]"])
def test_a_file_without_rows_is_refused(api, content):
    file = {"file": ("t.csv", content)}
    assert api.post("/datasets/preview", files=file).status_code == 422
    assert api.post("/train/preview", files=file, data={"target": "b"}).status_code == 422

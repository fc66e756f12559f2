import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from app.cli import main
from tests.front.helpers import CHURN, NEW_CUSTOMERS
from tests.servers import ROOT, eventually, free_port

COMMAND = [sys.executable, "-m", "app.cli"]


@pytest.fixture
def run(server):
    def run(*args, **env):
        return CliRunner().invoke(
            main, list(map(str, args)), env={"STUMPERY_URL": server.url} | env
        )

    return run


def on_a_terminal(*args):
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen(
        [*COMMAND, *args], stdout=terminal, stderr=terminal, cwd=ROOT, env=env
    )
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as output, suppress(OSError):  # Linux ends with EIO
        while piece := output.read(4096):
            shown += piece
    assert process.wait() == 0, shown
    return shown.decode()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "app.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "httpx", "pydantic", "fastapi", "rich"})


def test_train_sends_its_options_and_keeps_json_alone_on_standard_output(run):
    options = "-a adaboost -p n_estimators=3 -p variant=real --ignore region --validation 0.25"
    done = run("train", CHURN, "-t", "churned", *options.split(), "--set", "group=months", "--json")
    model = json.loads(done.stdout)
    assert (model["params"]["n_estimators"], model["params"]["variant"]) == (3, "real")
    assert model["metrics"]["source"] == "holdout"
    assert "region" not in [feature["name"] for feature in model["features"]]


def test_a_dry_run_names_the_columns_that_training_would_use(run, client, stumps):
    done = run("train", CHURN, "-t", "churned", "--name", "front-dry", "--dry-run")
    preview = json.loads(done.stdout)
    for field in ("task", "classes", "positive_class", "features", "n_rows"):
        assert preview[field] == stumps[field]
    assert list(client.models("front-dry")) == []


def test_predict_gives_a_pipe_every_row(run, client, stumps):
    expected = client.predict(stumps["id"], CHURN, threshold=0.2)
    lines = run("predict", "front-stumps", CHURN, "--threshold", 0.2).stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ["prediction", *expected["predictions"]]
    as_json = run("predict", "front-stumps", CHURN, "--threshold", 0.2, "--json").stdout
    assert json.loads(as_json) == expected


def test_constraints_intervals_and_reasons(run, client, tmp_path):
    options = "-t monthly_bill --ignore churned --monotone months=-1 --name front-bill"
    assert "95% intervals" in run("train", CHURN, *options.split()).stdout
    assert client.model("front-bill")["monotone"] == {"months": -1}
    client.export_model("front-bill", path := tmp_path / "bill.stumpery")
    expected = client.predict("front-bill", NEW_CUSTOMERS, coverage=0.8)["intervals"]
    for model in ("front-bill", path):
        done = run("predict", model, NEW_CUSTOMERS, "--coverage", 0.8, "--json")
        assert json.loads(done.stdout)["intervals"] == expected
    reasons = client.explain("front-bill", NEW_CUSTOMERS, top=2)["reasons"]
    lines = run("explain", "front-bill", NEW_CUSTOMERS, "--top", 2).stdout.splitlines()
    assert [line.split()[2] for line in lines[2:]] == [
        one["feature"] for row in reasons for one in row
    ]


def test_a_terminal_gets_a_progress_bar_and_a_short_table(server):
    url = ["--url", server.url]
    trained = on_a_terminal("train", CHURN, "-t", "churned", "--name", "front-terminal", *url)
    assert "uploading" in trained
    assert "customer was left out" in trained
    predicted = on_a_terminal("predict", "front-terminal", CHURN, "--keep", "customer", *url)
    assert "C0040" in predicted
    assert "C0041" not in predicted
    assert "first 40 rows" in predicted


def test_tables_show_models_and_rules(run, client, stumps):
    assert "version 1" in run("promote", "front-stumps", "--alias", "canary").stdout
    listed = run("models", "--name", "front-stumps").stdout.splitlines()
    assert listed[2].split()[:4] == ["front-stumps@1", "canary", "ready", "adaboost"]
    assert stumps["id"] in run("models", "front-stumps@canary").stdout
    rounds = list(client.rounds("front-stumps"))
    assert rounds[-1]["rule"] in run("rounds", "front-stumps").stdout.splitlines()[-1]
    assert json.loads(run("rounds", "front-stumps", "--limit", 2, "--json").stdout) == rounds[:2]


def test_a_label_is_neither_markup_nor_a_terminal_command(run, client):
    rows = [{"x": x / 2, "y": "[red]a[/red]" if x < 3 else "b\x1b[2J"} for x in range(6)]
    model = client.train(rows, "y", algorithm="adaboost", validation=0)
    shown = run("rounds", model["id"]).stdout
    assert "[red]a[/red]" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    "args, env, code, message",
    [
        (["train", CHURN, "-t", "churn"], {}, 1, "churned"),
        (["predict", "front-stumps", NEW_CUSTOMERS, "-o", "absent/out.csv"], {}, 1, "absent"),
        (["backup", "copy", "--data-dir", "absent"], {}, 1, "no SQLite catalog"),
        (["train", CHURN, "-t", "churned", "-p", "depth"], {}, 2, "NAME=VALUE"),
        (["train", "absent.csv", "-t", "y"], {}, 2, "does not exist"),
        (["serve"], {"STUMPERY_MAX_ROWS": "many"}, 2, "STUMPERY_MAX_ROWS"),
        (["serve"], {"STUMPERY_DATABASE_URL": "mysql://a:secret@b/c"}, 1, "not a PostgreSQL URL"),
        (["serve"], {"STUMPERY_DATA_DIR": f"{CHURN}/data"}, 1, "cannot write to"),
        (["models", "--url", f"http://127.0.0.1:{free_port()}"], {}, 3, "stumpery serve"),
    ],
    ids=[
        "target",
        "output",
        "backup",
        "pair",
        "file",
        "setting",
        "database",
        "folder",
        "unreachable",
    ],
)
def test_a_failure_has_a_message_and_its_exit_code(run, stumps, args, env, code, message):
    done = run(*args, **env)
    assert (done.exit_code, done.stdout) == (code, "")
    assert message in done.stderr


def test_an_interrupt_cancels_the_training(server, client, endless_table):
    options = "-t churn --name front-stopped -a gradient_boosting -p n_estimators=100000"
    options += " --validation 0"
    command = [*COMMAND, "train", endless_table, *options.split(), "--url", server.url]
    process = subprocess.Popen(command, cwd=ROOT)
    # The command knows its model once it asks how the training goes.
    [model] = eventually(lambda: list(client.models("front-stopped")))
    eventually(lambda: f"/models/{model['id']}" in server.log())
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert client.model(model["id"])["status"] == "cancelled"


def test_retrain_promote_and_roll_back(run, client, tmp_path):
    def answer(*args):
        done = run(*args, "--json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    header, *lines = CHURN.read_text().splitlines(keepends=True)
    (more := tmp_path / "more.csv").write_text("".join([header, *lines[:50]]))
    options = "-t churned --name front-loop -p n_estimators=3 --validation 0 --positive-class no"
    first = answer("train", CHURN, *options.split(), "--tag", "run=1")
    assert (first["positive_class"], first["tags"]) == ("no", {"run": "1"})
    second = answer("train", more, "--dataset", first["dataset"], "--from", "front-loop")
    assert (second["n_rows"], second["params"]["n_estimators"]) == (650, 3)

    moves = [["front-loop@1", "--threshold", 0.2], ["front-loop@2"], ["front-loop@1"]]
    moves.append(["front-loop@1", "--no-threshold", "--note", "Plain."])
    assert [answer("promote", *move)["threshold"] for move in moves] == [0.2, None, 0.2, None]
    assert answer("rollback", "front-loop@production")["threshold"] == 0.2
    assert "Plain." in run("history", "front-loop").stdout
    assert client.promote("front-loop", 1)["threshold"] == 0.2
    assert client.promote("front-loop", 1, threshold=None)["threshold"] is None

    answer("train", CHURN, "--from", "front-loop", "--set", "positive_class=null")
    assert "force" in run("promote", "front-loop@3").stderr
    assert answer("promote", "front-loop@3", "--force")["version"] == 3
    assert answer("tag", "front-loop@1", "best=yes", "--remove", "run")["tags"] == {"best": "yes"}
    assert [one["id"] for one in answer("models", "--tag", "best=yes")] == [first["id"]]
    assert "months" in json.loads(run("schema", "front-loop").stdout)["required"]


@pytest.mark.parametrize(
    "labels, given", [((0, 1), "0"), ((False, True), "false"), (("01", "1"), "01")]
)
def test_a_positive_class_of_any_type_can_be_typed(run, client, labels, given):
    dataset = client.upload([{"x": x / 2, "y": labels[x % 3 > 0]} for x in range(30)])
    options = ["-t", "y", "-a", "tree", "--positive-class", given, "--json"]
    model = json.loads(run("train", "--dataset", dataset["id"], *options).stdout)
    assert repr(model["positive_class"]) == repr(labels[0])

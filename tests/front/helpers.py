"""Tables and commands that these tests share."""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

from tests.servers import ROOT

CHURN = ROOT / "examples" / "churn.csv"
NEW_CUSTOMERS = ROOT / "examples" / "new_customers.csv"
ROW = {"plan": "monthly", "months": 4, "monthly_bill": 87.2, "support_calls": 3, "region": "west"}
READ_KEY = "a-key-that-only-reads"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

MARKUP_COLUMN, MARKUP_TARGET = "<b>it's $x$</b>", "<i>kind</i>"
MARKUP_LABELS = ["$a^$ & <u>", "<svg onload=alert()>", "_hidden"]


def markup_table():
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, 90).round(2)
    labels = np.array(MARKUP_LABELS)
    return pl.DataFrame(
        {MARKUP_COLUMN: x, "level": random.choice(labels, 90), MARKUP_TARGET: labels[x.astype(int)]}
    )


def fraud(n_rows, seed):
    """The rare class, which is the positive one, is the first."""
    random = np.random.default_rng(seed)
    x = random.normal(size=n_rows).round(3)
    is_fraud = random.random(n_rows) < 1 / (1 + np.exp(4 - 1.5 * x))
    return pl.DataFrame({"x": x, "kind": np.where(is_fraud, "fraud", "honest")})


def entry_point(data_dir, *variables):
    """What a container puts before its command."""
    script = ROOT / "deploy" / "entrypoint.sh"
    return ["env", f"PATH={PATH}", f"STUMPERY_DATA_DIR={data_dir}", *variables, str(script)]

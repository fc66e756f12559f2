"""What text and many-level categories cost: one-row /predict, and fitting up to a million rows.

It needs wrk and curl.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from app.settings import Settings
from app.tables import prepare
from app.tables.options import Roles
from benchmarks.harness import duration, parser, print_table, timed
from benchmarks.load import has_wrk, load, running, upload
from benchmarks.quality import cells_of
from benchmarks.serving import LOAD_CORE, SERVER_CORE
from ensembles.evaluation.extending import extend
from ensembles.methods.params import build

_NUMBERS = list("abcdefgh")


def orders(n_rows: int) -> pd.DataFrame:
    """Eight numbers, three categories and a sentence of twelve words, which all tell of `y`."""
    random = np.random.default_rng(0)
    words = np.array(list(map("".join, random.choice([*"abcdefghijklm"], (3000, 5)))), object)
    numbers, said = random.random((n_rows, len(_NUMBERS))), random.integers(3000, size=(n_rows, 12))
    codes = random.integers([1000, 100, 4], size=(n_rows, 3))
    score = 4 * numbers[:, 0] * numbers[:, 1] + (codes % 2).sum(axis=1) + (said < 200).sum(axis=1)
    return pd.DataFrame(numbers.round(4), columns=_NUMBERS).assign(
        **dict(zip(("shop", "city", "plan"), words[codes].T, strict=True)),
        note=list(map(" ".join, words[said])),
        y=score + random.normal(size=n_rows) > 3.3,
    )


def throughput(n_rows: int, seconds: int) -> Iterator[list[str]]:
    frame, rates = orders(n_rows), []
    with running(prefix=SERVER_CORE) as server:
        for name, own in {"numbers": frame[[*_NUMBERS, "y"]], "mixed": frame}.items():
            own.to_csv(path := server.data_dir.with_name(f"{name}.csv"), index=False)
            upload(server, "/train", path, target="y", name=name)
            body = {"model": name, "rows": own.drop(columns="y").head(1).to_dict("records")}
            result = load(f"{server.url}/predict", body, seconds, 32, LOAD_CORE)
            assert not result.failed, name
            rates.append(result.rate)
            yield [name, f"{result.rate:,.0f}", f"{result.rate / rates[0]:.2f}"]


def growth(sizes: list[int]) -> Iterator[list[str]]:
    asked = {"target_statistics": True, "derived_features": ["0 * 1", "8 & 9"]}
    for n_rows in sizes:
        table = cells_of(orders(n_rows))
        reading = timed(partial(prepare, table, Roles(target="y"), Settings()))
        fitting = timed(
            partial(extend, reading.result.data, build("tree", "classification", asked))
        )
        preprocessor = replace(reading.result.preprocessor, added=fitting.result.added)
        scoring = timed(partial(preprocessor.encode_table, table))
        yield [f"{n_rows:,}", *(duration(one.seconds) for one in (reading, fitting, scoring))]


def main() -> None:
    is_quick = parser(__doc__).parse_args().quick
    if has_wrk():
        rows = throughput(*((2000, 2) if is_quick else (20_000, 10)))
        print_table("One row of a default model", ["Columns", "Calls a second", "Share"], rows)
    sizes = [1000, 10_000] if is_quick else [10_000, 100_000, 1_000_000]
    print_table("Added columns", ["Rows", "Reading", "Fitting", "Applying"], growth(sizes))


if __name__ == "__main__":
    main()

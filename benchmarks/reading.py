"""Reading CSV files: time beside polars and pandas, growth with the rows, and peak memory."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from app.tables import Limits, ReadOptions, Roles, Table, prepare, read_batches, read_file
from benchmarks.harness import duration, parser, print_table, timed

SHAPES = [(20_000, 30), (100_000, 30), (1_000_000, 30), (10_000, 1_000)]
QUICK_SHAPES = [(2_000, 30), (20_000, 30)]


def write_table(path: Path, n_rows: int, n_columns: int) -> None:
    """Mostly decimals, with a whole number and a category in every ten columns, and a label."""
    random = np.random.default_rng(0)
    words = pl.Series([f"level {index}" for index in range(12)])
    columns = {"label": pl.Series(random.integers(2, size=n_rows))}
    for index in range(1, n_columns):
        if index % 10 == 5:
            cells = words.gather(random.integers(len(words), size=n_rows))
        elif index % 10 == 9:
            cells = pl.Series(random.integers(1_000, size=n_rows))
        else:
            cells = pl.Series(random.normal(size=n_rows).round(6))
        columns[f"x{index}"] = cells
    pl.DataFrame(columns).write_csv(path)


def read(path: Path) -> Table:
    return read_file(path, path.name, ReadOptions(), Limits())


def read_and_prepare(path: Path) -> None:
    prepare(read(path), Roles(target="label"), Limits())


def read_in_batches(path: Path) -> None:
    for _ in read_batches(path, path.name, ReadOptions(), Limits()):
        pass


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def memory_added(work: Callable[[Path], None], path: Path) -> int:
    """How far `work` raises the peak memory of a process that has done nothing else."""
    before = peak_bytes()
    work(path)
    return peak_bytes() - before


def measure(path: Path, n_rows: int, n_columns: int) -> list[str]:
    write_table(path, n_rows, n_columns)
    size = path.stat().st_size
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        whole, batched = pool.map(memory_added, [read_and_prepare, read_in_batches], [path] * 2)
    ours, polars = timed(lambda: read(path)), timed(lambda: pl.read_csv(path))
    if not ours.result.frame.equals(polars.result):
        raise AssertionError("The cells differ from those that polars reads.")
    return [
        f"{n_rows:,} x {n_columns:,} ({size / 1e6:.0f} MB)",
        duration(ours.seconds),
        duration(polars.seconds),
        f"{ours.seconds / polars.seconds:.2f}",
        duration(timed(lambda: pd.read_csv(path)).seconds),
        duration(timed(lambda: read_and_prepare(path)).seconds),
        f"{whole / size:.1f}x the file",
        f"{batched / 1e6:.0f} MB",
    ]


def main() -> None:
    options = parser(__doc__).parse_args()
    header = ["Table", "Read", "polars", "Ours / polars", "pandas", "Read and prepare"]
    header += ["Peak memory added", "The same, in batches"]
    with TemporaryDirectory() as folder:
        shapes = QUICK_SHAPES if options.quick else SHAPES
        rows = (measure(Path(folder, "table.csv"), *shape) for shape in shapes)
        print_table("Reading a CSV file", header, rows)


if __name__ == "__main__":
    main()

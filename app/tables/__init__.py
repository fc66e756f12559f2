"""From a file or JSON rows to the matrix that a model expects. No HTTP in here.

    table = read_file(path, filename, options, limits)       # or from_rows(...)
    prepared = prepare(table, Roles(target="churn"), limits)  # .data trains
    X, warnings = prepared.preprocessor.encode_rows(rows)     # or .encode_table(table)

`formats` finds the cells and `preparing` gives columns their roles. What a cell and a column mean
is in `ensembles.columns`.
"""

from app.tables.options import Limits, ReadOptions, Roles
from app.tables.preparing import Prepared, prepare
from app.tables.profile import Profile, profile
from app.tables.reading import from_rows, read_batches, read_file
from ensembles.columns.errors import CellError, LimitError, TableError
from ensembles.columns.feature import Feature
from ensembles.columns.schema import Schema
from ensembles.columns.table import Table

__all__ = [
    "CellError",
    "Feature",
    "LimitError",
    "Limits",
    "Prepared",
    "Profile",
    "ReadOptions",
    "Roles",
    "Schema",
    "Table",
    "TableError",
    "from_rows",
    "prepare",
    "profile",
    "read_batches",
    "read_file",
]

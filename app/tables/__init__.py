"""From a file or JSON rows to the matrix that a model expects. No HTTP in here.

    table = read_file(path, filename, options, limits)       # or from_rows(...)
    prepared = prepare(table, Roles(target="churn"), limits)  # .data trains, .schema is kept
    X, warnings = prepared.schema.encode_rows(rows)           # or .encode_table(table)

`formats` finds the cells, `cells` says what one cell means, `columns` decides what a column is,
`preparing` gives columns their roles, and `schema` repeats those decisions on new rows.
"""

from app.tables.errors import CellError, LimitError, TableError
from app.tables.feature import Feature
from app.tables.options import Limits, ReadOptions, Roles
from app.tables.preparing import Prepared, prepare
from app.tables.profile import Profile, profile
from app.tables.reading import from_rows, read_batches, read_file
from app.tables.schema import Schema
from app.tables.table import Table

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

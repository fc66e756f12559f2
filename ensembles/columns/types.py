"""The small types that features, schemas and requests share."""

from typing import Literal, Protocol, TypeAlias

ColumnType: TypeAlias = Literal["number", "category", "date", "text"]
Task: TypeAlias = Literal["classification", "regression"]
DateOrder: TypeAlias = Literal["day_first", "month_first", "year_first"]
Label: TypeAlias = bool | int | float | str


class Notation(Protocol):
    """What a caller says about numbers and dates that can be read in two ways."""

    @property
    def decimal(self) -> str | None: ...

    @property
    def date_order(self) -> DateOrder | None: ...

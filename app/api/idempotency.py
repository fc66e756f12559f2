"""The header by which a caller makes a write safe to retry."""

from typing import Annotated

from fastapi import Header

IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="A retry with the same key gives the first call's result."),
]

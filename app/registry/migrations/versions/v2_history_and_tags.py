"""Alias history, tags on models, and the dates by which datasets expire."""

import secrets
import time

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _add_alias_history()
    op.create_table(
        "tags",
        sa.Column(
            "model_id", sa.String, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("value", sa.String, nullable=False),
    )
    op.add_column("datasets", sa.Column("used_at", sa.Double))
    op.add_column("datasets", sa.Column("expires_at", sa.Double))
    op.create_index("models_by_dataset", "models", ["dataset"])


def _add_alias_history() -> None:
    op.add_column("state", sa.Column("key_salt", sa.String))
    op.execute(sa.text("UPDATE state SET key_salt = :salt").bindparams(salt=secrets.token_hex(16)))
    op.create_table(
        "alias_history",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("alias", sa.String, nullable=False),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("by", sa.String),
        sa.Column("note", sa.String),
        sa.Column("idempotency_key", sa.String),
        sa.Column("version", sa.Integer),
        sa.Column("model_id", sa.String),
        sa.Column("threshold", sa.Double),
        sa.Index("history_by_alias", "name", "alias", "position"),
    )
    first_entries = sa.text(
        "INSERT INTO alias_history (name, alias, action, at, note, version, model_id, threshold) "
        "SELECT aliases.name, alias, 'promote', :at, :note, version, model_id, threshold "
        "FROM aliases JOIN models ON models.id = aliases.model_id"
    )
    note = "Set before this date, when no history was kept."
    op.execute(first_entries.bindparams(at=time.time(), note=note))

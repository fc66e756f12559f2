"""Alias history, tags on models, the dates by which datasets expire, and monitoring."""

import secrets
import time

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _pin_queued_jobs()
    _add_alias_history()
    _add_monitoring()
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


def _add_monitoring() -> None:
    for table in ("aliases", "alias_history"):
        op.add_column(table, sa.Column("shadow", sa.Integer))
        op.add_column(table, sa.Column("shadow_id", sa.String))
        op.add_column(table, sa.Column("log", sa.JSON))
    op.create_table(
        "monitor_references",
        sa.Column("model_id", sa.String, primary_key=True),
        sa.Column("n_rows", sa.BigInteger, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "monitor_counts",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("model_id", sa.String, nullable=False),
        sa.Column("seconds", sa.Integer, nullable=False),
        sa.Column("first_at", sa.Double, nullable=False),
        sa.Column("last_at", sa.Double, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Index("counts_by_model", "model_id", "last_at"),
        sa.Index("counts_by_age", "seconds", "first_at"),
    )
    op.create_table(
        "prediction_log",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("alias", sa.String, primary_key=True),
        sa.Column("row_id", sa.String, primary_key=True),
        sa.Column("at", sa.Double, primary_key=True),
        sa.Column("is_shadow", sa.Boolean, primary_key=True),
        sa.Column("model_id", sa.String, nullable=False),
        sa.Column("outputs", sa.String, nullable=False),
        sa.Column("predicted", sa.Integer),
        sa.Column("cells", sa.String),
        sa.Column("label", sa.String),
        sa.Index("log_by_age", "name", "alias", "at", "row_id"),
        sa.Index("log_by_model", "model_id", "at"),
    )


def _pin_queued_jobs() -> None:
    """A job keeps the task and the positive class that it was accepted with."""
    documents = sa.column("recipe", sa.JSON), sa.column("summary", sa.JSON)
    models = sa.table("models", sa.column("id"), sa.column("status"), *documents)
    unfinished = sa.select(models).where(models.c.status.in_(["queued", "training"]))
    for job in op.get_bind().execute(unfinished).all():
        classes = job.summary["classes"] or []
        positive_class = classes[1] if len(classes) == 2 else None
        recipe = job.recipe | {"task": job.summary["task"], "positive_class": positive_class}
        op.execute(sa.update(models).where(models.c.id == job.id).values(recipe=recipe))

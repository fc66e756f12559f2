"""The catalog's tables. A change here needs a revision in migrations/versions."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

metadata = MetaData()

# One row. Writers take turns by updating it, and replicas watch it for changes.
state = Table(
    "state",
    metadata,
    Column("revision", BigInteger, nullable=False),
    Column("key_salt", String),  # a secret, for the labels of API keys
)

# A name outlives its models, so that a version number is never reused.
names = Table(
    "names",
    metadata,
    Column("name", String, primary_key=True),
    Column("last_version", Integer, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("name", String, nullable=False),
    Column("version", Integer, nullable=False),
    Column("status", String, nullable=False),
    Column("progress", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("dataset", String),
    Column("summary", JSON, nullable=False),
    Column("failure", JSON),
    # The remaining columns are the state of its training job.
    Column("recipe", JSON),
    Column("idempotency_key", String, unique=True),
    Column("fingerprint", String),
    Column("attempt", Integer, nullable=False),
    Column("lost_attempts", Integer, nullable=False),
    Column("lease_until", Double),
    UniqueConstraint("name", "version"),
    Index("models_by_status", "status", "position"),
    Index("models_by_dataset", "dataset"),
)

tags = Table(
    "tags",
    metadata,
    Column("model_id", String, ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    Column("key", String, primary_key=True),
    Column("value", String, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", String, primary_key=True),
    Column("alias", String, primary_key=True),
    Column("model_id", String, ForeignKey("models.id"), nullable=False, index=True),
    Column("threshold", Double),
    Column("shadow", Integer),
    Column("shadow_id", String),
    Column("log", JSON(none_as_null=True)),
)

# A row for each move. It outlives its model, so it has no foreign key and repeats the version.
alias_history = Table(
    "alias_history",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("name", String, nullable=False),
    Column("alias", String, nullable=False),
    Column("action", String, nullable=False),
    Column("at", Double, nullable=False),
    Column("by", String),
    Column("note", String),
    Column("idempotency_key", String),
    Column("version", Integer),
    # The rest is the state that the move left, with the same columns as `aliases`.
    Column("model_id", String),
    Column("threshold", Double),
    Column("shadow", Integer),
    Column("shadow_id", String),
    Column("log", JSON(none_as_null=True)),
    Index("history_by_alias", "name", "alias", "position"),
)

# The rounds of trainings under way. A finished model's are in its file.
live_rounds = Table(
    "live_rounds",
    metadata,
    Column("model_id", String, primary_key=True),
    Column("round", Integer, primary_key=True),
    Column("entries", JSON, nullable=False),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", String, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("summary", JSON, nullable=False),
    Column("used_at", Double),  # when it was last uploaded or trained on
    Column("expires_at", Double),  # null unless it is temporary
)

# What a model's scored rows are compared with. It is here so that a report needs no loaded model.
# It and the counts are removed a moment after their model, whose deletion must fit on a full disk.
monitor_references = Table(
    "monitor_references",
    metadata,
    Column("model_id", String, primary_key=True),
    Column("n_rows", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# Counts of the rows that a model scored from `first_at` to `last_at`. Old ones are merged.
monitor_counts = Table(
    "monitor_counts",
    metadata,
    Column("id", String, primary_key=True),
    Column("model_id", String, nullable=False),
    Column("seconds", Integer, nullable=False),  # the period that it was merged to, or 0
    Column("first_at", Double, nullable=False),
    Column("last_at", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index("counts_by_model", "model_id", "last_at"),
    Index("counts_by_age", "seconds", "first_at"),
)

# The rows that aliases with a log have scored. A shadow's entry has no cells and no label: they
# are in the live entry with the same id and time.
prediction_log = Table(
    "prediction_log",
    metadata,
    Column("name", String, primary_key=True),
    Column("alias", String, primary_key=True),
    Column("row_id", String, primary_key=True),
    Column("at", Double, primary_key=True),
    Column("is_shadow", Boolean, primary_key=True),
    Column("model_id", String, nullable=False),
    Column("outputs", String, nullable=False),
    Column("predicted", Integer),
    Column("cells", String),
    Column("label", String),
    Index("log_by_age", "name", "alias", "at", "row_id"),
    Index("log_by_model", "model_id", "at"),
)

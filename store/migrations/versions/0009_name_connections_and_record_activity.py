"""Name connections and record activity."""

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import AutoString, UTCDateTime

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "activity",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", UTCDateTime(), nullable=False),
        sa.Column("who", AutoString(), nullable=False),
        sa.Column("action", AutoString(), nullable=False),
        sa.Column("kind", AutoString(), nullable=False),
        sa.Column("subject", AutoString(), nullable=False),
        sa.Column("detail", AutoString(), nullable=False),
        sa.Column("pipeline_id", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_activity_at", "activity", ["at"])
    op.create_index("ix_activity_pipeline_id", "activity", ["pipeline_id"])
    op.create_table(
        "connection",
        sa.Column("name", AutoString(), nullable=False),
        sa.Column("document", sa.JSON(), nullable=False),
        sa.Column("saved_at", UTCDateTime(), nullable=False),
        sa.Column("typed_secrets", sa.JSON(), nullable=False),
        sa.Column("kind", AutoString(), nullable=False),
        sa.Column("host", AutoString(), nullable=False),
        sa.Column("secrets", sa.JSON(), nullable=False),
        sa.Column("rate", sa.Float(), nullable=True),
        sa.Column("requests_at_once", sa.Integer(), nullable=True),
        sa.Column("runs_at_once", sa.Integer(), nullable=True),
        sa.Column("expires", sa.Date(), nullable=True),
        sa.Column("held_at", UTCDateTime(), nullable=True),
        sa.Column("held_until", UTCDateTime(), nullable=True),
        sa.Column("hold_note", AutoString(), nullable=True),
        sa.Column("login_changed_at", UTCDateTime(), nullable=True),
        sa.Column("trying_since", UTCDateTime(), nullable=True),
        sa.Column("accepted_at", UTCDateTime(), nullable=True),
        sa.Column("refused_since", UTCDateTime(), nullable=True),
        sa.Column("refused_at", UTCDateTime(), nullable=True),
        sa.Column("refusal", AutoString(), nullable=True),
        sa.Column("refusals", sa.Integer(), nullable=False),
        sa.Column("verdicts", sa.JSON(), nullable=False),
        sa.Column("test_failure", AutoString(), nullable=True),
        sa.Column("reminded_of", sa.Date(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "traffic",
        sa.Column("key", AutoString(), nullable=False),
        sa.Column("free_at", UTCDateTime(), nullable=True),
        sa.Column("paused_until", UTCDateTime(), nullable=True),
        sa.Column("in_flight", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "connection_use",
        sa.Column("pipeline_id", sa.Integer(), nullable=False),
        sa.Column("connection", AutoString(), nullable=False),
        sa.ForeignKeyConstraint(["connection"], ["connection.name"]),
        sa.ForeignKeyConstraint(["pipeline_id"], ["pipeline.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pipeline_id", "connection"),
    )
    op.create_index("ix_connection_use_connection", "connection_use", ["connection"])
    op.add_column("incident", sa.Column("muted_by", AutoString(), nullable=True))
    op.add_column("incident", sa.Column("repeated_at", UTCDateTime(), nullable=True))
    op.add_column("incident", sa.Column("escalated_at", UTCDateTime(), nullable=True))
    op.add_column("pipeline", sa.Column("paused_until", UTCDateTime(), nullable=True))

"""Note where items came from, and keep a project's samples by revision, so that it can have snapshots."""

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import AutoString, UTCDateTime

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("block", sa.Column("uses", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("project", sa.Column("revision", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("item", sa.Column("step", AutoString(), nullable=True))
    op.add_column("item", sa.Column("lineage", sa.JSON(), nullable=True))
    op.add_column("item", sa.Column("annotations", sa.JSON(), nullable=True))
    op.add_column("sample", sa.Column("size", sa.BigInteger(), nullable=True))
    op.add_column("sample", sa.Column("lineage", sa.JSON(), nullable=True))
    op.add_column("sample", sa.Column("run_id", sa.Integer(), nullable=True))
    for name in ("drawn_under", "left_out", "clash"):
        op.add_column("sample", sa.Column(name, AutoString(), nullable=True))
    op.drop_index("ix_sample_digest", "sample")
    op.drop_index("ix_sample_group", "sample")
    op.create_table(
        "item_removal",
        sa.Column("holder", AutoString(), primary_key=True),
        sa.Column("holder_id", sa.Integer(), primary_key=True),
        sa.Column("name", AutoString(), primary_key=True),
        sa.Column("source", AutoString(), nullable=False),
    )
    op.create_table(
        "project_snapshot",
        sa.Column("project_id", sa.Integer(), sa.ForeignKey("project.id"), primary_key=True),
        sa.Column("tag", AutoString(), primary_key=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("created", UTCDateTime(), nullable=False),
        sa.Column("expires", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "sample_version",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("project_id", sa.Integer(), sa.ForeignKey("project.id"), nullable=False),
        sa.Column("since", sa.Integer(), nullable=False),
        sa.Column("until", sa.Integer(), nullable=True),
        *(
            sa.Column(name, AutoString(), nullable=False)
            for name in ("digest", "item", "file", "label", "category")
        ),
        sa.Column("group_name", AutoString(), nullable=True),
        sa.Column("item_metadata", sa.JSON(), nullable=False),
        sa.Column("lineage", sa.JSON(), nullable=True),
        sa.Column("run_id", sa.Integer(), nullable=True),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_sample_version_until", "sample_version", ["project_id", "until"])

    # Of the samples with equal content, the first was in the project.
    columns = "project_id, digest, item, file, label, category, group_name, item_metadata"
    op.execute(
        f"""INSERT INTO sample_version (since, {columns}) SELECT 0, {columns} FROM sample
            WHERE id IN (SELECT min(id) FROM sample GROUP BY project_id, digest)"""
    )
    op.execute(
        """INSERT INTO project_snapshot (project_id, tag, revision, created, expires)
           SELECT id, 'before-0.2', 0, created, false FROM project"""
    )

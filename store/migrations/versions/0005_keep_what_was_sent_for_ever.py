"""Keep what was sent to platforms for ever, in a journal and files, in place of a ledger that forgot."""

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import AutoString

revision = "0005"
down_revision = "0004"

_DAY = 86_400_000_000
_ENTRIES_IN_A_ROW = 50_000


def upgrade() -> None:
    op.create_table(
        "channel",
        sa.Column("family_id", sa.Integer(), nullable=False),
        sa.Column("name", AutoString(), nullable=False),
        sa.Column("address", AutoString(), nullable=False),
        sa.Column("step", AutoString(), nullable=False),
        sa.Column("body", AutoString(), nullable=False),
        sa.Column("schemes", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("family_id", "name"),
    )
    journal = op.create_table(
        "sent_journal",
        sa.Column("platform_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("scheme", AutoString(), nullable=False),
        sa.Column("entries", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["platform_id"], ["platform.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("platform_id", "number"),
    )
    op.create_table(
        "sent_file",
        sa.Column("name", AutoString(), nullable=False),
        sa.Column("platform_id", sa.Integer(), nullable=False),
        sa.Column("scheme", AutoString(), nullable=False),
        sa.Column("entries", sa.Integer(), nullable=False),
        sa.Column("first_at", sa.BigInteger(), nullable=False),
        sa.Column("last_at", sa.BigInteger(), nullable=False),
        sa.Column("last_number", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["platform_id"], ["platform.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index("ix_sent_file_platform_id", "sent_file", ["platform_id"])

    for platform_id, kept_from in (
        op.get_bind().execute(sa.text("SELECT id, pruned_before FROM platform")).all()
    ):
        _import_ledger(journal, platform_id)
        _fix_spans(platform_id, kept_from)

    op.drop_table("sent")
    with op.batch_alter_table("platform", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.drop_column("pruned_before")
    with op.batch_alter_table("platform_use") as table:
        table.drop_column("caught_up_at")
        table.drop_column("rereading")


def _import_ledger(journal: sa.Table, platform_id: int) -> None:
    """The platform's next run moves the entries into a file. Each keeps half of both its digests."""
    query = sa.text("SELECT key, digest FROM sent WHERE platform_id = :id")
    ledger = op.get_bind().execute(query, {"id": platform_id})
    for number, rows in enumerate(ledger.partitions(_ENTRIES_IN_A_ROW), 1):
        entries = b"".join(bytes(key) + bytes(digest[2:6]) + bytes(digest[14:18]) for key, digest in rows)
        op.get_bind().execute(
            journal.insert().values(platform_id=platform_id, number=number, scheme="0.1", entries=entries)
        )


def _fix_spans(platform_id: int, kept_from: int) -> None:
    """A span is cut to the times that the ledger has forgotten, so that a later gap can still be filled."""
    table = sa.table(
        "sent_spans", sa.column("platform_id"), sa.column("channel"), sa.column("spans", sa.JSON)
    )
    own, horizon = table.c.platform_id == platform_id, (kept_from + 1) * _DAY - 1
    for channel, spans in op.get_bind().execute(sa.select(table.c.channel, table.c.spans).where(own)).all():
        fixed = {
            series: [first, min(last, horizon)]
            for series, (first, last, begun) in spans.items()
            if begun < kept_from and first <= horizon
        }
        op.get_bind().execute(table.update().where(own, table.c.channel == channel).values(spans=fixed))

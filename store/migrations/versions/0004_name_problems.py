"""Keep the facts that problems are found from, and which problems belong to each incident."""

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import AutoString, UTCDateTime

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("pipeline", sa.Column("pauses", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("pipeline", sa.Column("failing_since", UTCDateTime(), nullable=True))
    op.add_column("pipeline", sa.Column("runs_behind", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("pipeline", sa.Column("last_hint", AutoString(), nullable=True))
    op.add_column("pipeline", sa.Column("rejects", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("run", sa.Column("progressed_at", UTCDateTime(), nullable=True))
    op.add_column(
        "incident", sa.Column("recovery_sent", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_index("ix_incident_recovery_sent", "incident", ["recovery_sent"])
    op.add_column(
        "incident_member", sa.Column("recovered", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("incident_member", sa.Column("problems", sa.JSON(), nullable=False, server_default="[]"))
    is_problem = sa.text("kind = 'problem'")
    op.create_index(
        "problems_of_pipeline", "state", ["pipeline_id"], sqlite_where=is_problem, postgresql_where=is_problem
    )

    op.execute("UPDATE incident SET recovery_sent = true WHERE closed_at IS NOT NULL")
    op.execute("UPDATE incident_member SET recovered = true WHERE left_as = 'healthy'")
    op.execute("""UPDATE incident_member SET problems = '["failing::"]' WHERE health = 'errored'""")
    op.execute("""UPDATE incident_member SET problems = '["stale::"]' WHERE health = 'stale'""")
    failures = """FROM run WHERE pipeline_id = pipeline.id AND status IN ('failed', 'interrupted') AND NOT dry
                  AND finished_at >= coalesce(last_success, created_at)"""
    op.execute(
        f"""UPDATE pipeline SET failing_since = (SELECT min(finished_at) {failures}),
            last_hint = (SELECT hint {failures} ORDER BY run.id DESC LIMIT 1) WHERE consecutive_failures > 0"""
    )
    op.execute("UPDATE pipeline SET recheck_at = created_at")

"""Remember which files a mail is to carry."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("notice", sa.Column("attachments", sa.JSON(), nullable=True))

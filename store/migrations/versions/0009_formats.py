"""The formats of reports are listed in the settings alone."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.drop_constraint("documents_format_check", "documents")

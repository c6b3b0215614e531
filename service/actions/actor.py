"""Who is acting, and from where."""

from dataclasses import dataclass

from store.console import audit
from store.database import Transaction


@dataclass(frozen=True)
class Actor:
    name: str
    client: str = "command line"

    def record(self, tx: Transaction, kind: audit.Kind, action: str, patient: int | None = None) -> None:
        """Write a line in the audit trail, which commits with the action."""
        audit.record(tx, self.name, self.client, kind, action, patient)

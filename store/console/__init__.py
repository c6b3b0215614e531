"""The accounts and the audit trail, and the queries behind the console and `status`."""

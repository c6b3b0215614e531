"""Looking after a site: alerts, retention, erasure, backups and commissioning."""

"""The routes for logins, users, the audit trail and the health of the site."""

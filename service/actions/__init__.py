"""What people do at a site. The commands and the console both call these, and each writes its own audit line."""

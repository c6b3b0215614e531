"""The site's processes: starting, watching and reaching them."""

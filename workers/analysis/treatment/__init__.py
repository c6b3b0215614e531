"""The treatment record: an entry for each plan, with what is known of its delivery."""

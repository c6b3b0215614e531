"""Reading the tables that people save, and choosing the rows that can be trained on."""

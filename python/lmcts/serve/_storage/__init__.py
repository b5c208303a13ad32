"""The database: its tables, and the transactions on them."""

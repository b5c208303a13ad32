"""The database: its tables, and every query but those on the model."""

"""The model in the database, and the one process that trains it."""

"""A log that has been read: its rows in blocks, and what they show about how it was made."""

"""From a user's table or another tool's events to a log."""

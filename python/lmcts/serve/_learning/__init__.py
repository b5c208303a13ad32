"""The one process that trains the model, and the workers' copies of it."""

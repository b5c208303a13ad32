"""The policy under evaluation: loading or fitting it, and asking what it would have chosen."""

"""What every other part builds on: types, checks, reward families and the table of agents."""

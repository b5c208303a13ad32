"""The agents: the paper's plain one, the dense and sparse ones, and `Bandit`."""

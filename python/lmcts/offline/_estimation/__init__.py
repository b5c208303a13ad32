"""From a policy's choices to importance weights, estimates and intervals."""

"""A package, so that `gpu` names this folder and not bench/gpu.py."""

"""Langevin dynamics for torch. The agent that is built on it is `lmcts.NeuralLMCTS`."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ImportError(
        'the neural agents need torch, which is not installed: pip install "lmcts[neural]"'
    ) from None

from lmcts._core.public import publish
from lmcts.neural._langevin import Langevin

__all__ = ["Langevin"]

publish(__name__, Langevin)

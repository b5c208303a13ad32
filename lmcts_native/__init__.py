"""Langevin Monte Carlo kernels: all the steps, the noise and the argmax in one native call."""

from pkgutil import extend_path

# At a clone's root this folder hides the installed one, which holds the extension modules.
__path__ = extend_path(__path__, __name__)

from lmcts_native._draw import Draw
from lmcts_native._runtime import build_info, set_num_threads
from lmcts_native._samplers import noise, sample, sample_cholesky, sample_glm

# Pickles then name the class by its public home.
Draw.__module__ = __name__

__all__ = [
    "Draw",
    "build_info",
    "noise",
    "sample",
    "sample_cholesky",
    "sample_glm",
    "set_num_threads",
]

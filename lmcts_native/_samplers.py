"""The samplers. They settle the seed and the device; the extension checks everything else."""

import os
import re
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmcts_native._arrays import is_scalar
from lmcts_native._draw import Draw, unpacked
from lmcts_native._runtime import kernels

Seed: TypeAlias = "int | np.integer | np.random.Generator | None"

_ON_HOST = {np.ndarray, type(None)}
_DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged.


def sample(
    V: ArrayLike,
    b: ArrayLike,
    arms: ArrayLike | None = None,
    *,
    sampler: str = "auto",
    start: ArrayLike | Draw | None = None,
    chains: int | None = None,
    steps: int | None = None,
    step_size: ArrayLike | None = None,
    temperature: float = 1.0,
    seed: Seed = None,
    device: str | None = None,
) -> Draw:
    """Draw from N(V⁻¹b, temperature · V⁻¹) by Langevin steps, and choose the best arm.

    The leading axes of the arrays broadcast, and each element is an independent chain, numbered in
    C order.

    Args:
        V: Symmetric and positive definite, of shape (..., d, d). If it is float32 then so are the
            arithmetic and `theta`; otherwise they are float64.
        b: Of shape (..., d).
        arms: The arms' features, of shape (..., n, d).
        sampler: "underdamped" has momentum, and is exact on this target. "langevin" is Algorithm
            1, θ ← θ − step_size · (Vθ − b) + sqrt(2 · step_size · temperature) · ε, whose draws
            are too wide unless the step is small. "auto" is "langevin" if `step_size` is given, and
            otherwise "underdamped".
        start: The last call's `Draw`, to continue its chains on a V and b that may have changed.
            Or where the chains begin, of shape (..., d). Zeros by default.
        chains: Adds a first axis of this many chains, unless a `Draw` brings that axis.
        steps: By default, as many as a chain needs to forget its start.
        step_size: A number, or one for each V. By default 1/(2·λmax).
        temperature: Scales the covariance. At 0 the chains descend to the mean.
        seed: An int from 0 to 2⁶⁴ − 1, a NumPy Generator (which is advanced), or None.
        device: "cpu", "cuda" or "cuda:N". By default, where the arrays are.

    Returns:
        The chains' last values, their arms and the schedule used.

    Raises:
        ValueError: For a bad value or shape, or if default steps would be more than 100,000.
        TypeError: For an argument of the wrong type.
        FloatingPointError: If the step size is unstable. The message names a stable one.
        RuntimeError: If a GPU is asked for and none works.
    """
    theta, momentum, memo = unpacked(start)
    seed = _resolve(seed)
    # The usual call takes a few microseconds, so it is spared the search for a GPU's arrays.
    plain = device is None and type(V) is type(b) is type(arms) is type(theta) is np.ndarray
    if plain or not _wants_gpu(device, V, b, arms, theta):
        fields = kernels.sample(
            V, b, arms, theta, momentum, sampler, memo, chains, steps, step_size, temperature, seed
        )
        return Draw(*fields)
    from lmcts_native import _gpu

    arrays = {"V": V, "b": b, "arms": arms, "start": theta, "momentum": momentum}
    return _gpu.draw(
        "sample", device, arrays, sampler, memo, chains, steps, step_size, temperature, seed
    )


def sample_glm(
    X: ArrayLike,
    rewards: ArrayLike,
    arms: ArrayLike | None = None,
    *,
    family: str = "bernoulli",
    sampler: str = "auto",
    ridge: ArrayLike = 1.0,
    prior_mean: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    batch_size: int | None = None,
    variance_reduction: bool = False,
    start: ArrayLike | Draw | None = None,
    chains: int | None = None,
    steps: int | None = None,
    step_size: float | None = None,
    temperature: float = 1.0,
    seed: Seed = None,
    device: str | None = None,
) -> Draw:
    """Draw from a generalised linear model's posterior by Langevin steps, and choose the best arm.

    The target is exp(−L/temperature), where
    ∇L = Σ wᵢ · (mean(xᵢ·θ + offsetᵢ) − rᵢ) · xᵢ + ridge · (θ − prior_mean). The leading axes of
    `arms` and `start` broadcast, and the errors are those of `sample`.

    Args:
        X: The rows, of shape (rows, d), shared by all chains. With no rows the target is the prior.
            If it is float32 then so are the arithmetic and `theta`; otherwise they are float64.
        rewards: Of shape (rows,).
        arms: The arms' features, of shape (..., n, d).
        family: "gaussian", "bernoulli" (rewards from 0 to 1) or "poisson" (rewards of 0 or more).
        sampler: "underdamped" and "langevin" are those of `sample`. "mala" whitens the posterior at
            its mode and adds the Metropolis step, so its draws are exact and raw units need no
            care. It runs on the CPU, without minibatches, for d up to 2,048. "auto" is "langevin"
            if `step_size` is given, and otherwise whichever of the other two suits the problem.
        ridge: The prior's precision, above 0: a number, or of shape (d,).
        prior_mean: Of shape (d,). Zeros by default.
        offset: Added to each row's x·θ, such as the logarithm of a count's exposure. Of shape
            (rows,).
        weights: Of shape (rows,), each 0 or more. Ones by default.
        batch_size: Estimate each gradient from this many rows, drawn with replacement. That widens
            the draws of "langevin" (SGLD). The other samplers keep the widening under 5%, and
            "auto" uses all rows where that costs less. With `rows` or more it is the full gradient.
        variance_reduction: For "langevin", use minibatches only for the change since an anchor,
            where the full gradient is taken every rows/batch_size steps (SVRG-LD). The other
            samplers always do so, with the mode as the anchor.
        start: The last call's `Draw`, which spares this one much of its set-up. Or where the chains
            begin, of shape (..., d). Unless `steps` is given too, only "langevin" begins there, and
            the others at the mode. Its default start is zeros, or the mode for poisson.
        chains: As for `sample`.
        steps: By default, as many as a chain needs to forget its start.
        step_size: For "langevin", by default 1/(2·λmax), with λmax the loss's largest curvature.
            "underdamped" allows for steeper places than the mode. That of "mala" is in whitened
            units.
        temperature: As for `sample`.
        seed: As for `sample`. It also fixes the minibatches.
        device: As for `sample`.

    Returns:
        The chains' last values, their arms and the schedule used.
    """
    theta, momentum, memo = unpacked(start)
    common_ridge, ridges = (ridge, None) if is_scalar(ridge) else (1.0, ridge)
    arrays = {
        "X": X,
        "rewards": rewards,
        "weights": weights,
        "offset": offset,
        "ridge": ridges,
        "prior_mean": prior_mean,
        "arms": arms,
        "start": theta,
        "momentum": momentum,
    }
    model = (family, common_ridge, batch_size, variance_reduction)
    run = (sampler, memo, chains, steps, step_size, temperature, _resolve(seed))
    if not _wants_gpu(device, *arrays.values()):
        return Draw(*kernels.sample_glm(*arrays.values(), *model, *run))
    if isinstance(sampler, str) and sampler == "mala":
        found = "an array is on a GPU" if device is None else f"device is {device!r}"
        raise ValueError(
            f"sampler is 'mala' but {found}; expected the CPU and arrays in host memory, "
            "or another sampler"
        )
    from lmcts_native import _gpu

    return _gpu.draw("sample_glm", device, arrays, *model, *run)


def sample_cholesky(
    V: ArrayLike,
    b: ArrayLike,
    arms: ArrayLike | None = None,
    *,
    chains: int | None = None,
    temperature: float = 1.0,
    seed: Seed = None,
) -> Draw:
    """Draw exactly from N(V⁻¹b, temperature · V⁻¹), on the CPU, and choose the best arm.

    This is linear Thompson sampling. Each V is factorised once, however many chains share it. The
    arguments are those of `sample`.

    Returns:
        θ = V⁻¹b + sqrt(temperature) · L⁻ᵀε, where V = LLᵀ and ε is the first step of `noise`.
    """
    return Draw(*kernels.sample_cholesky(V, b, arms, chains, temperature, _resolve(seed)))


def noise(seed: Seed, *, steps: int, chains: int, dim: int) -> NDArray[np.float64]:
    """The standard normals ε that a sampler uses with this seed, to replay or check a call.

    Each depends only on the seed, its chain, its step and its coordinate.

    Returns:
        An array of shape (steps, chains, dim), whose values have float32's precision.
    """
    result: NDArray[np.float64] = kernels.noise(_resolve(seed), steps, chains, dim)
    return result


def _resolve(seed: object) -> int:
    if type(seed) is not int:
        if seed is None:
            return int.from_bytes(os.urandom(8))
        if isinstance(seed, np.random.Generator):
            return int(seed.integers(2**64, dtype=np.uint64))
        if isinstance(seed, bool) or not isinstance(seed, Integral):
            raise TypeError(f"seed is {seed!r}; expected an int, a numpy Generator or None")
        seed = int(seed)
    if not 0 <= seed < 2**64:
        raise ValueError(f"seed is {seed}; expected an int from 0 to 2**64 - 1")
    return seed


def _wants_gpu(device: object, *arrays: object) -> bool:
    on_gpu = False
    for array in arrays:
        if type(array) not in _ON_HOST:
            locate = getattr(array, "__dlpack_device__", None)
            on_gpu |= locate is not None and locate()[0] in _DLPACK_CUDA
    if device is None:
        return on_gpu
    expected = "expected 'cpu', 'cuda' or 'cuda:N'"
    if not isinstance(device, str):
        raise TypeError(f"device is {device!r}; {expected}")
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", device):
        raise ValueError(f"device is {device!r}; {expected}")
    if device == "cpu" and on_gpu:
        raise ValueError("device is 'cpu' but an array is on a GPU; expected arrays in host memory")
    return device != "cpu"

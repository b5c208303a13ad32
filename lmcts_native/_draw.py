"""What a sampler returns."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(slots=True, eq=False)
class Draw:
    """The end of one chain, or of each chain in a batch.

    Arrays are NumPy's, unless the inputs were on a GPU; then they are of the inputs' library.

    Attributes:
        theta: The parameters drawn, of shape (..., d).
        arm: The index of the arm with the highest score under `theta`, the lowest of any that tie.
            It is an int for one chain, an int64 array for a batch, and None without `arms`.
        steps: The number of steps taken. It is 0 for `sample_cholesky`.
        step_size: The step size used, a float. If it was left to the default and `V` has leading
            axes, it is an array of their shape. It is 0.0 for `sample_cholesky`.
        acceptance: For `sampler="mala"`, the share of all chains' proposals that were accepted.
            Otherwise None.
    """

    theta: NDArray[Any]
    arm: Any
    steps: int
    step_size: Any
    acceptance: float | None = None

"""What a sampler returns."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(slots=True, eq=False)
class Draw:
    """The end of one chain, or of each chain in a batch.

    Give it to the next call as `start` to continue those chains.

    Arrays are NumPy's. If the inputs were on a GPU, `theta` and `arm` are of the inputs' library.

    Attributes:
        theta: The parameters drawn, of shape (..., d).
        arm: The index of the arm with the highest score under `theta`, the lowest of any that tie.
            It is an int for one chain, an int64 array for a batch, and None without `arms`.
        steps: The number of steps taken. It is 0 for `sample_cholesky`.
        step_size: A float, or an array of the shape of `V`'s leading axes unless one number was
            given for all. With `steps` it can be given back, to repeat the draw. It is 0.0 for
            `sample_cholesky`.
        acceptance: If the steps had a Metropolis test, the share of all chains' proposals that
            passed it. Otherwise None.
    """

    theta: NDArray[Any]
    arm: Any
    steps: int
    step_size: Any
    acceptance: float | None = None
    _momentum: Any = field(default=None, repr=False)
    _memo: bytes = field(default=b"", repr=False)  # csrc/common/memo.hpp describes it.


def unpacked(start: object) -> tuple[object, object, bytes | None]:
    """The chains' θ, and if `start` is a Draw their momentum and its memo."""
    if not isinstance(start, Draw):
        return start, None, None
    try:
        return start.theta, start._momentum, start._memo  # noqa: SLF001
    except AttributeError:  # A Draw from an old pickle has neither.
        return start.theta, None, b""

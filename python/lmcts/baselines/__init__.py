"""The paper's ten baselines. Each plays arms directly, and tables through `Bandit(model=...)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmcts._core.public import publish
from lmcts.baselines._epsilon_greedy import EpsilonGreedy
from lmcts.baselines._glm_tsl import GLMTSL
from lmcts.baselines._lints import LinTS
from lmcts.baselines._linucb import LinUCB
from lmcts.baselines._sgd_ts import SGDTS
from lmcts.baselines._ucb_glm import UCBGLM

# The neural four are left out, so that `import *` works without torch.
__all__ = ["GLMTSL", "SGDTS", "UCBGLM", "EpsilonGreedy", "LinTS", "LinUCB"]

publish(__name__, GLMTSL, SGDTS, UCBGLM, EpsilonGreedy, LinTS, LinUCB)

if TYPE_CHECKING:
    from lmcts.baselines._neural_epsilon_greedy import NeuralEpsilonGreedy as NeuralEpsilonGreedy
    from lmcts.baselines._neural_linucb import NeuralLinUCB as NeuralLinUCB
    from lmcts.baselines._neural_ts import NeuralTS as NeuralTS
    from lmcts.baselines._neural_ucb import NeuralUCB as NeuralUCB
else:
    _NEURAL = {
        "NeuralEpsilonGreedy": "_neural_epsilon_greedy",
        "NeuralLinUCB": "_neural_linucb",
        "NeuralTS": "_neural_ts",
        "NeuralUCB": "_neural_ucb",
    }

    def __getattr__(name: str) -> Any:
        """Load torch only when a neural baseline is first used."""
        if name not in _NEURAL:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import_module("lmcts.neural")  # Names the install command if torch is missing.
        found = getattr(import_module(f"{__name__}.{_NEURAL[name]}"), name)
        publish(__name__, found)
        return found

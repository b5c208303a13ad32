"""Learning from logged traffic, and what a policy would have earned on it."""

from lmcts._core.public import publish
from lmcts.offline._estimation.estimators import Estimate
from lmcts.offline._evaluate import evaluate
from lmcts.offline._fit import fit
from lmcts.offline._result import Evaluation, SingleAction

__all__ = ["evaluate", "fit"]

publish(__name__, Estimate, Evaluation, SingleAction)

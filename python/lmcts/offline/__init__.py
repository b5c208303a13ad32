"""What a policy would have earned on logged traffic."""

from lmcts._core.public import publish
from lmcts.offline._estimation.estimators import Estimate
from lmcts.offline._evaluate import evaluate
from lmcts.offline._result import Evaluation, SingleAction

__all__ = ["evaluate"]

publish(__name__, Estimate, Evaluation, SingleAction)

"""What the neural agents share: one network, over arms or behind a `Bandit`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from lmcts._agents.learner import Learner, ScoringLearner
from lmcts._agents.model import Model
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Indices, Seed, State
from lmcts._features import Merge
from lmcts.neural._chain import Chain
from lmcts.neural._context import working
from lmcts.neural._module import UserNetwork
from lmcts.neural._network import Network, Perceptron
from lmcts.neural._settings import Settings
from lmcts_native import _online

_ONLY_SLOT = np.zeros(1, dtype=np.int64)


class NeuralModel(Model):
    """A subclass supplies `_values`. Over arms the network has one output, in slot 0."""

    _max_dim: ClassVar[int] = 1_000_000
    _behind_bandit = False

    def __init__(
        self,
        dim: int,
        family: str,
        network: object,
        temperature: float | None,
        options: dict[str, Any],
        seed: Seed,
    ) -> None:
        super().__init__(dim, family, seed)
        loss = options.pop("loss", None)
        settings = Settings.checked(family, temperature, **options)
        with working():
            wrapped: Network
            if network is None:
                sizes = [self._dim - self._behind_bandit, *settings.hidden, 1]
                wrapped = Perceptron(sizes, settings.activation, int(self._rng.integers(2**62)))
            else:
                wrapped = UserNetwork(network)
                if not self._behind_bandit:
                    wrapped.require_one_output(self._dim)
            self._chain = Chain(settings, family, wrapped, loss)
            self._start()
            if not self._behind_bandit:
                self._resize(self._dim, 1)

    def _values(self, rows: Floats, slots: Indices, draws: int) -> Floats:
        """(draws, rows, slots) scores. The history has a row."""
        raise NotImplementedError

    def _start(self) -> None:
        """Set up what a subclass keeps beside the chain."""

    def _resize(self, dim: int, outputs: int) -> Tensor | None:
        return self._chain.resize(dim, outputs)

    def _forget_output(self, output: int) -> None:
        self._chain.forget_output(output)

    def _fit(self, features: Floats, slots: Indices, rewards: Floats, weights: Floats) -> None:
        """Learn from rows that were just stored. A subclass changes its own state last."""
        self._chain.train(len(slots), self._rng)

    def _estimates(self, rows: Floats) -> Floats:
        """(rows, outputs) mean rewards."""
        return self._chain.means(rows)

    def _scores(self, arms: Floats, draws: int, t: int) -> Floats:
        scores = np.zeros((draws, len(arms)))
        if len(self._chain.history):
            # A matrix product may round a row by its place, which would decide between equal arms.
            order = self._rng.permutation(len(arms))
            with working():
                scores[:, order] = self._values(arms[order], _ONLY_SLOT, draws)[:, :, 0]
        self._chain.note_offer(arms)
        return scores

    def _in_rewards(self, scores: Floats) -> Floats:
        return self._chain.scaling.means(scores) if len(self._chain.history) else scores

    def _means(self, arms: Floats) -> Floats:
        return self._slot_means(arms, _ONLY_SLOT)[:, 0]

    def _slot_means(self, rows: Floats, slots: Indices) -> Floats:
        if not len(self._chain.history) or not len(rows):
            return FAMILIES[self._family].mean(np.zeros((len(rows), len(slots))))
        with working():
            means = self._estimates(rows)[:, slots]
        if not np.isfinite(means).all():
            raise FloatingPointError(
                "the network's outputs are not finite; scale the features down"
            )
        return means

    def _learn(self, features: Floats, rewards: Floats, weights: Floats) -> None:
        self._learn_slots(features, np.zeros(len(rewards), dtype=np.int64), rewards, weights)

    def _learn_slots(
        self, features: Floats, slots: Indices, rewards: Floats, weights: Floats
    ) -> None:
        if not weights.all():
            kept = weights > 0
            features, slots = features[kept], slots[kept]
            rewards, weights = rewards[kept], weights[kept]
        if len(slots):
            with working(), self._chain.all_or_none(self._rng):
                self._chain.add(features, slots, rewards, weights)
                self._fit(features, slots, rewards, weights)

    def _state(self) -> State:
        with working():
            return super()._state() | {"chain": self._chain.state()}

    def _restore(self, state: State, network: Any) -> None:
        super()._restore(state, network)
        module, loss = network if isinstance(network, tuple) else (network, None)
        with working():
            self._chain = Chain.from_state(state["chain"], self._family, module, loss)

    def _reseed(self, seed: Seed) -> None:
        super()._reseed(seed)
        self._chain.expire()

    def _pickled_network(self) -> Any:
        network = self._chain.network
        with working():
            module = deepcopy(network.module) if isinstance(network, UserNetwork) else None
        return module if self._chain.own_loss is None else (module, self._chain.own_loss)

    @classmethod
    def _learner(cls, family: str, curves: bool, seed: Seed, options: dict[str, Any]) -> Learner:
        model: Any = cls.__new__(cls)
        model._behind_bandit = True  # Its size is unknown until the first context.
        model.__init__(1, family, seed=seed, **options)
        return Outputs(model, 0, [])

    @classmethod
    def _learner_from_state(cls, state: State, network: Any) -> Learner:
        return Outputs(cls._from_state(state["model"], network), state["count"], state["outputs"])


class Outputs(ScoringLearner):
    """A network behind a `Bandit`, with one output for each action.

    A user's module cannot shrink, so a forgotten action's output waits for the next new action.
    """

    def __init__(self, model: NeuralModel, count: int, outputs: Sequence[int]) -> None:
        super().__init__(model._family, model._rng)
        self._model, self._count = model, count
        self._outputs = np.arange(count)[list(outputs)]

    @property
    def observations(self) -> int:
        return self._model.observations

    @property
    def actions(self) -> int:
        return len(self._outputs)

    @property
    def _as_published(self) -> bool:
        """The baselines and the plain chain get no forced plays and exact rewards, as in papers."""
        settings = self._model._chain.settings
        return not (settings.temperature and settings.preconditioned)

    def room(self, actions: int) -> int:
        return self._model._max_dim

    def add_actions(self, count: int) -> None:
        total = max(self._count, self.actions + count)
        if total > self._count and self.observations:
            with working():
                self._model._resize(self._model._chain.history.dim, total)
        free = np.setdiff1d(np.arange(total), self._outputs)
        self._count, self._outputs = total, np.append(self._outputs, free[:count])

    def drop_action(self, slot: int) -> None:
        outputs = self._outputs.copy()
        if self.observations:
            with working():
                self._model._forget_output(int(outputs[slot]))
        outputs[slot] = outputs[-1]
        self._outputs = outputs[:-1]

    def _scores(self, rows: Floats, slots: Indices, bonus: Floats | None) -> Floats:
        model, outputs = self._model, self._outputs[slots]
        chain, scores = model._chain, np.zeros((len(rows), len(slots)))
        if len(chain.history):
            with working():
                for score, row in zip(scores, rows[:, None], strict=True):
                    score[:] = model._values(row, outputs, 1)[0, 0]
        scores = model._explored(scores, bonus, model.observations + 1, model._rng)
        if not self._as_published:
            self._force_plays(scores, outputs, bonus)
        return scores

    def _force_plays(self, scores: Floats, outputs: Indices, bonus: Floats | None) -> None:
        """Put first what the policy's forced exploration picks. Clicks hide no prize to find."""
        scaling = self._model._chain.scaling
        if (deviation := scaling.reward_deviation()) is not None:
            forced = _online.forced_actions(
                np.broadcast_to(0.0 if bonus is None else bonus, scores.shape),
                scaling.plays[outputs],
                scaling.plays.sum(),
                deviation,
                int(self._rng.integers(2**53)),
            )
            rows = forced >= 0
            scores[rows, forced[rows]] = 2 * np.abs(scores[rows]).max(axis=1) + 1

    def _means(self, rows: Floats, slots: Indices) -> Floats:
        return self._model._slot_means(rows, self._outputs[slots])

    def _learn(
        self,
        rows: Floats,
        slots: Indices,
        rewards: Floats,
        weights: Floats,
        merges: Sequence[Merge],
    ) -> None:
        model = self._model
        if not self._as_published:  # The rows are saved, and must hold no one's exact amount.
            rewards = model._chain.scaling.rounded(rewards)
        # Learning is all or none by itself, but a change of shape is made on a copy.
        if merges or rows.shape[1] > model._chain.history.dim or not model.observations:
            model = deepcopy(model)
            with working():
                model._resize(rows.shape[1], self._count)
            for source, target, _ in merges:
                model._chain.history.merge(source, target)
        model._learn_slots(rows, self._outputs[slots], rewards, weights)
        model._observations += len(slots)
        self._model, self._rng = model, model._rng

    def state(self) -> State:
        outputs = self._outputs.tolist()
        return {"model": self._model._state(), "count": self._count, "outputs": outputs}

    def try_out(self, dim: int) -> None:
        if self._model._chain.history.dim != dim:
            raise ValueError("its parts disagree about the number of features")
        if self.actions and self.observations:
            twin = Outputs(deepcopy(self._model), self._count, self._outputs.tolist())
            row, slots = np.zeros((1, dim)), np.arange(self.actions)
            with suppress(FloatingPointError):
                twin.means(row, slots)
                twin.learn(row, twin.choose(row, slots), 0.0, None, [])

    def pickled_network(self) -> Any:
        return self._model._pickled_network()

    def reseed(self, seed: Seed) -> None:
        self._model._reseed(seed)
        self._rng = self._model._rng

import io
import json
import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.distributed.checkpoint import state_dict as checkpoints

import lmcts_native
from lmcts.neural import Langevin
from lmcts.neural._steps import plain_step

V = np.array([[4.0, 1.5, 0.0], [1.5, 2.0, -0.5], [0.0, -0.5, 1.0]])
B = np.array([1.0, -2.0, 0.5])


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.float64, requires_grad=True)


def descend(optimizer, theta, steps, curvature=V):
    for _ in range(steps):
        theta.grad = theta.detach() @ torch.from_numpy(curvature) - torch.from_numpy(B)
        optimizer.step()
    return theta.detach().numpy().copy()


def whitened_moments(draws, mean, covariance):
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    return whitened.mean(axis=1), np.cov(whitened)


def test_plain_draws_have_the_stationary_mean_and_covariance_with_the_steps_bias():
    theta, lr, precision = zeros(10_000, 3), 0.2, V + 0.5 * np.eye(3)
    draws = descend(Langevin([theta], lr, temperature=0.7, weight_decay=0.5, seed=0), theta, 60)
    covariance = 0.7 * np.linalg.inv(precision @ (np.eye(3) - lr * precision / 2))
    mean, spread = whitened_moments(draws, np.linalg.solve(precision, B), covariance)
    np.testing.assert_allclose(mean, 0, atol=0.04)
    np.testing.assert_allclose(spread, np.eye(3), atol=0.06)


def test_preconditioned_draws_match_a_badly_scaled_gaussian():
    scales = np.array([1.0, 3.0, 10.0])
    curvature = V * np.outer(scales, scales)
    theta = zeros(3000, 3)
    theta.data += torch.from_numpy(np.linalg.solve(curvature, B) + 0.5 / scales)
    optimizer = Langevin([theta], 0.006, temperature=0.7, preconditioned=True, seed=0)
    draws = descend(optimizer, theta, 1500, curvature)
    target = np.linalg.solve(curvature, B), 0.7 * np.linalg.inv(curvature)
    mean, spread = whitened_moments(draws, *target)
    np.testing.assert_allclose(mean, 0, atol=0.08)
    np.testing.assert_allclose(spread, np.eye(3), atol=0.15)


def test_the_plain_step_replays_the_native_kernel_on_its_noise():
    theta = torch.zeros(4, 3, dtype=torch.float64)
    for noise in torch.from_numpy(lmcts_native.noise(7, steps=25, chains=4, dim=3)):
        plain_step(theta, theta @ torch.from_numpy(V) - torch.from_numpy(B), noise, 0.1, 0.6)
    native = lmcts_native.sample(V, B, chains=4, steps=25, step_size=0.1, temperature=0.6, seed=7)
    np.testing.assert_allclose(theta, native.theta, atol=1e-5)


def test_without_noise_the_optimizer_follows_the_native_kernel():
    theta = zeros(3)
    ours = descend(Langevin([theta], 0.1, temperature=0), theta, 9)
    native = lmcts_native.sample(V, B, steps=9, step_size=0.1, temperature=0)
    np.testing.assert_allclose(ours, native.theta, atol=1e-12)


def test_without_noise_the_preconditioned_step_is_adam():
    ours, theirs, options = zeros(3), zeros(3), {"betas": (0.8, 0.95), "weight_decay": 0.3}
    np.testing.assert_allclose(
        descend(Langevin([ours], 0.1, temperature=0, preconditioned=True, **options), ours, 20),
        descend(torch.optim.Adam([theirs], 0.1, **options), theirs, 20),
    )


def test_groups_have_their_own_options_and_a_parameter_without_a_gradient_rests():
    hot, cold, unused = zeros(5000), zeros(5), zeros(5)
    optimizer = Langevin([{"params": [hot, unused], "lr": 0.5}], temperature=4.0, seed=0)
    optimizer.add_param_group({"params": [cold], "lr": 0.25, "temperature": 0.0})

    def closure():
        loss = (0 * hot).sum() + cold.sum() + 3
        loss.backward()
        return loss.item()

    assert optimizer.step(closure) == 3
    assert hot.std().item() == pytest.approx(2, rel=0.04)
    assert (cold.tolist(), unused.tolist()) == ([-0.25] * 5, [0] * 5)


def test_a_scheduler_gives_the_papers_shrinking_step():
    theta = zeros(1)
    optimizer = Langevin([theta], 1.0, temperature=0)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: 1 / (done + 1))
    for _ in range(3):
        theta.grad = torch.ones_like(theta)
        optimizer.step()
        scheduler.step()
    assert theta.item() == pytest.approx(-(1 + 1 / 2 + 1 / 3))


@pytest.mark.parametrize("preconditioned", [False, True])
def test_a_checkpoint_or_a_pickle_goes_on_as_if_unbroken(preconditioned):
    theta, resumed, file = zeros(3), zeros(3), io.BytesIO()
    optimizer = Langevin([theta], 0.05, preconditioned=preconditioned, seed=0)
    resumed.data += torch.from_numpy(descend(optimizer, theta, 5))
    torch.save(optimizer.state_dict(), file)
    other = Langevin([resumed], seed=1)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    copy = pickle.loads(pickle.dumps(optimizer))
    expected = descend(optimizer, theta, 5)
    np.testing.assert_array_equal(descend(other, resumed, 5), expected)
    np.testing.assert_array_equal(descend(copy, copy.param_groups[0]["params"][0], 5), expected)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("preconditioned", [False, True])
def test_torchs_checkpoint_tools_carry_the_random_stream(preconditioned, flat):
    models = [torch.nn.ParameterList([zeros(3)]) for _ in range(2)]
    first, second = (
        Langevin(model.parameters(), 0.05, preconditioned=preconditioned, seed=seed)
        for seed, model in enumerate(models)
    )
    descend(first, models[0][0], 5)
    first.zero_grad()  # torch 2.4 refuses an optimizer that has gradients and no state, SGD too.
    options = checkpoints.StateDictOptions(flatten_optimizer_state_dict=flat)
    saved = deepcopy(checkpoints.get_optimizer_state_dict(models[0], first, options=options))
    checkpoints.set_optimizer_state_dict(models[1], second, saved, options=options)
    models[1].load_state_dict(models[0].state_dict())
    np.testing.assert_array_equal(descend(second, models[1][0], 5), descend(first, models[0][0], 5))
    assert first.state_dict().keys() == {"state", "param_groups"}


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_a_state_dict_of_the_first_release_loads(dtype):
    # After one step on the gradient g, in the layout of version 0.1.
    g = torch.tensor([2j if dtype.is_complex else 2], dtype=dtype)
    options = {"lr": 0.1, "temperature": 1.0, "weight_decay": 0.0, "preconditioned": True}
    old = {
        "state": {0: {"count": 1, "mean": g, "square": 0.001 * g * g}},
        "param_groups": [options | {"betas": (0.0, 0.999), "eps": 1e-8, "params": [0]}],
        "rng": json.dumps(np.random.default_rng(7).bit_generator.state),
    }
    ends = []
    for seed in (0, 1):
        theta = torch.zeros(1, dtype=dtype)
        optimizer = Langevin([theta], seed=seed)
        optimizer.load_state_dict(deepcopy(old))
        assert optimizer.state_dict()["param_groups"][0]["rng"] == old["rng"]
        theta.grad = g
        optimizer.step()
        ends.append(theta.item())
    assert 0 < abs(ends[0]) < 3
    assert ends[0] == ends[1]


def test_another_optimizers_state_dict_is_refused_and_changes_nothing():
    theta = zeros(1)
    optimizer = Langevin([theta], 0.5, seed=0)
    before = optimizer.state_dict()
    with pytest.raises(ValueError, match="expected one from Langevin"):
        optimizer.load_state_dict(torch.optim.SGD([theta], 0.1).state_dict())
    assert optimizer.state_dict() == before


def test_each_part_of_a_complex_parameter_has_the_variance_of_a_real_one():
    theta = torch.zeros(10_000, dtype=torch.complex128, requires_grad=True)
    optimizer = Langevin([theta], 0.2, temperature=0.7, seed=0)
    for _ in range(40):
        optimizer.zero_grad()
        ((theta.conj() - (1 - 2j)).abs().square().sum() / 2).backward()
        optimizer.step()
    parts = torch.view_as_real(theta.detach()).numpy()
    np.testing.assert_allclose(parts.mean(axis=0), [1, 2], atol=0.04)
    np.testing.assert_allclose(np.cov(parts.T), np.eye(2) * 0.7 / (1 - 0.2 / 2), atol=0.04)


def test_a_complex_parameter_is_preconditioned_as_adam_does_it():
    ours, theirs = (torch.zeros(2, dtype=torch.complex128) for _ in range(2))
    optimizers = {
        ours: Langevin([ours], 0.1, temperature=0, preconditioned=True, betas=(0.9, 0.999)),
        theirs: torch.optim.Adam([theirs], 0.1),
    }
    for theta, optimizer in optimizers.items():
        for _ in range(20):
            theta.grad = theta - torch.tensor([1 + 5j, -0.1j])
            optimizer.step()
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("preconditioned", [False, True])
def test_options_can_be_tensors_and_a_scheduler_still_changes_the_rate(preconditioned):
    ends = []
    for kind in (float, lambda value: torch.tensor(value, dtype=torch.float64)):
        theta = zeros(3)
        options = {"lr": 0.1, "temperature": 0.5, "weight_decay": 0.2, "eps": 0.01}
        options = {name: kind(value) for name, value in options.items()}
        betas = kind(0.5), kind(0.9)
        optimizer = Langevin([theta], **options, betas=betas, preconditioned=preconditioned, seed=0)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        descend(optimizer, theta, 3)
        scheduler.step()
        assert optimizer.param_groups[0]["lr"] == 0.05
        ends.append(descend(optimizer, theta, 3))
    np.testing.assert_array_equal(*ends)


def test_the_noise_follows_the_seed_and_not_torchs_global_state():
    before, draws = torch.get_rng_state(), []
    for seed in (0, 0, 1):
        theta = zeros(3)
        draws.append(descend(Langevin([theta], seed=seed), theta, 2).tolist())
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(torch.get_rng_state(), before)


def test_a_sparse_gradient_moves_its_own_rows():
    table = torch.nn.Embedding.from_pretrained(torch.zeros(3, 2), freeze=False, sparse=True)
    table(torch.tensor([1])).sum().backward()
    Langevin(table.parameters(), 0.5, temperature=0).step()
    assert table.weight[:, 0].tolist() == [0, -0.5, 0]


@pytest.mark.parametrize(
    "option",
    [
        {"lr": -1},
        {"lr": torch.tensor(-1.0)},
        {"lr": torch.ones(2)},
        {"temperature": np.nan},
        {"betas": (0.5, 1)},
        {"betas": 0.5},
        {"eps": 0},
    ],
    ids=str,
)
def test_a_bad_option_is_named_also_within_a_group(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        Langevin([zeros(1)], **option)
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        Langevin([{"params": [zeros(1)], **option}])

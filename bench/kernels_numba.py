"""Algorithm 1 in numba, in each way that is the fastest for some work.

A version takes the noise for all steps, of shape (steps, chains, d).
"""

from functools import partial

import numba
import numpy as np
from numba.extending import intrinsic

jit = numba.njit(fastmath=True, error_model="numpy")
f32 = np.float32
BLOCK = 256  # Rows of X, which then stay in the first-level cache.


@jit
def _linear_loops(V, b, arms, step_size, noise):
    """V is (1, d, d), or has a matrix for each chain. So is b."""
    steps, chains, dim = noise.shape
    scale = f32(np.sqrt(2 * step_size))
    thetas, gradient = np.zeros((chains, dim), f32), np.empty(dim, f32)
    for chain in range(chains):
        matrix, target, theta = V[chain % len(V)], b[chain % len(b)], thetas[chain]
        for step in range(steps):
            for i in range(dim):
                total = -target[i]
                for j in range(dim):
                    total += matrix[i, j] * theta[j]
                gradient[i] = total
            for i in range(dim):
                theta[i] += scale * noise[step, chain, i] - step_size * gradient[i]
    return thetas, np.argmax(thetas @ arms.T, axis=1)


@jit
def _linear_blas(V, b, arms, step_size, noise):
    steps, chains, dim = noise.shape
    scale = f32(np.sqrt(2 * step_size))
    thetas, products = np.zeros((chains, dim), f32), np.empty((chains, dim), f32)
    for step in range(steps):
        if len(V) == 1 and chains > 1:
            np.dot(thetas, V[0], products)
        else:
            for chain in range(chains):
                np.dot(V[chain], thetas[chain], products[chain])
        for chain in range(chains):
            theta, target = thetas[chain], b[chain % len(b)]
            for i in range(dim):
                gradient = products[chain, i] - target[i]
                theta[i] += scale * noise[step, chain, i] - step_size * gradient
    return thetas, np.argmax(thetas @ arms.T, axis=1)


def linear(V, b, arms, step_size):
    dim = V.shape[-1]
    arrays = V.reshape(-1, dim, dim), b.reshape(-1, dim), arms, f32(step_size)
    versions = {"BLAS": partial(_linear_blas, *arrays)}
    return versions | ({"loops": partial(_linear_loops, *arrays)} if dim <= 64 else {})


@intrinsic
def _float_with_bits(_, bits):
    def generate(context, builder, signature, arguments):
        return builder.bitcast(arguments[0], context.get_value_type(numba.float32))

    return numba.float32(numba.int32), generate


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _sigmoid(z):
    """A call to the C library's exp would keep the loop around it from using vectors."""
    power = min(max(z * f32(-1.442695), f32(-120)), f32(120))
    whole = np.rint(power)
    r = (power - whole) * f32(0.6931472)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))
    return f32(1) / (f32(1) + series * _float_with_bits(np.int32((np.int32(whole) + 127) << 23)))


@jit
def _add_by_loops(block, rewards, thetas, values, gradients):
    """Four columns at a time, which spares three of four loads and stores of the predictors."""
    dim, z = len(block), values[0]
    for chain in range(len(thetas)):
        z[:] = 0
        for j in range(0, dim, 4):
            t0, t1, t2, t3 = thetas[chain, j : j + 4]
            x0, x1, x2, x3 = block[j], block[j + 1], block[j + 2], block[j + 3]
            for i in range(BLOCK):
                z[i] += t0 * x0[i] + t1 * x1[i] + t2 * x2[i] + t3 * x3[i]
        for i in range(BLOCK):
            z[i] = _sigmoid(z[i]) - rewards[i]
        for j in range(0, dim, 4):
            g0 = g1 = g2 = g3 = f32(0)
            x0, x1, x2, x3 = block[j], block[j + 1], block[j + 2], block[j + 3]
            for i in range(BLOCK):
                g0 += z[i] * x0[i]
                g1 += z[i] * x1[i]
                g2 += z[i] * x2[i]
                g3 += z[i] * x3[i]
            gradients[chain, j] += g0
            gradients[chain, j + 1] += g1
            gradients[chain, j + 2] += g2
            gradients[chain, j + 3] += g3


@jit
def _add_by_blas(block, rewards, thetas, values, gradients):
    np.dot(thetas, block, values)
    for chain in range(len(thetas)):
        z = values[chain]
        for i in range(BLOCK):
            z[i] = _sigmoid(z[i]) - rewards[i]
    gradients += np.dot(values, block.T)


def _bernoulli(add):
    @jit
    def walk(blocks, rewards, arms, step_size, noise):
        steps, chains, dim = noise.shape
        scale = f32(np.sqrt(2 * step_size))
        thetas, values = np.zeros((chains, dim), f32), np.empty((chains, BLOCK), f32)
        for step in range(steps):
            gradients = thetas.copy()
            for block in range(len(blocks)):
                add(blocks[block], rewards[block], thetas, values, gradients)
            thetas += scale * noise[step] - step_size * gradients
        return thetas, np.argmax(thetas @ arms.T, axis=1)

    return walk


_BERNOULLI = {"loops": _bernoulli(_add_by_loops), "BLAS": _bernoulli(_add_by_blas)}


def bernoulli(X, rewards, arms, step_size):
    """X, with a multiple of 4 columns, is laid out in blocks of columns at no charge."""
    padding = -len(X) % BLOCK
    blocks = np.pad(X, [(0, padding), (0, 0)]).reshape(-1, BLOCK, X.shape[1]).mT.copy()
    arrays = blocks, np.pad(rewards, (0, padding)).reshape(-1, BLOCK), arms, f32(step_size)
    return {name: partial(walk, *arrays) for name, walk in _BERNOULLI.items()}

"""Data that is not noise. Fast methods go wrong on these, and hardly ever on Gaussian numbers."""

import numpy as np


def noise(random, shape):
    return random.standard_normal(shape)


def silence(random, shape):
    return np.zeros(shape)


def constant(random, shape):
    return np.full(shape, random.choice([10.1, -23.025851, 0.3, 1]))


def mask(random, shape):
    return random.random(shape) < random.choice([0.1, 0.5, 0.9])


def whole_numbers(random, shape):
    """With many ties."""
    return random.integers(-3, 4, shape)


def halves(random, shape):
    return random.integers(-9, 10, shape) / 2


def sparse(random, shape):
    return np.where(random.random(shape) < 0.05, noise(random, shape), 0)


def heavy_tailed(random, shape):
    return random.standard_cauchy(shape).clip(-1e4, 1e4)


def padded(random, shape):
    """Noise that falls silent along the last axis."""
    if not shape:
        return silence(random, shape)
    return np.where(np.arange(shape[-1]) < random.integers(shape[-1] + 1), noise(random, shape), 0)


KINDS = [noise, silence, constant, mask, whole_numbers, halves, sparse, heavy_tailed, padded]


def awkward(random, shape, dtype=np.float32):
    return np.asarray(KINDS[random.integers(len(KINDS))](random, tuple(shape))).astype(dtype)

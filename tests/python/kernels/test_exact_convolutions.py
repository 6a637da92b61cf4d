"""Winograd's method may change rounding, and no more: an output's error follows its own window."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import headrace as hr
from awkward_data import KINDS
from named_operands import single_node
from support import assert_same

# Channels, filters and the plane's side. Up to 8 filters mostly take the planar method, and the
# last transforms its filters in each call.
SIZES = [(8, 8, 16), (8, 9, 16), (19, 70, 23), (16, 1, 18), (260, 256, 21)]


def exact(x, weights):
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,fcij->nfhw", windows, weights.astype(float), optimize=True)


def convolution(weights, bias=None, **options):
    constants = {"w": weights} if bias is None else {"w": weights, "b": bias}
    x = np.zeros((1, 1, 1, 1), np.float32)
    model = single_node("Conv", "x w b", {"x": x}, constants, pads=[1] * 4)
    loaded = hr.load(model.SerializeToString(), **options)
    return lambda x: loaded.run({"x": x.astype(np.float32)})["y0"]


def trained(random, channels, filters):
    return random.standard_normal((filters, channels, 3, 3), np.float32)


def assert_error_follows_window(run, x, weights):
    """It follows the inputs that the window sees, whatever weights other than 0 lie over them."""
    x = x.astype(np.float32)
    seen = exact(abs(x), (weights != 0) * abs(weights).mean())
    assert np.all(abs(run(x) - exact(x, weights)) <= 1e-5 * seen)


@pytest.mark.parametrize(("channels", "filters", "side"), SIZES)
@pytest.mark.parametrize("marker", [300, 65535, -9999, 1e9, 1e30])
def test_an_outlier_moves_only_the_outputs_that_see_it(channels, filters, side, marker):
    random = np.random.default_rng(0)
    weights = trained(random, channels, filters)
    x = random.standard_normal((3, channels, side, side))
    x[0, :, :, side - 6 :] = marker
    x[1, :, random.random((side, side)) < 0.02] = marker
    x[2, 3, 5, 6] = marker * channels

    assert_error_follows_window(convolution(weights), x, weights)


@pytest.mark.parametrize(("channels", "filters", "side"), SIZES[:-1])
@pytest.mark.parametrize("kind", KINDS)
def test_awkward_data(channels, filters, side, kind):
    random = np.random.default_rng(1)
    weights = trained(random, channels, filters)
    run = convolution(weights)

    assert_error_follows_window(run, kind(random, (2, channels, side, side)), weights)
    pixels = kind(random, (2, 1, side, side)) * random.standard_normal((channels, 1, 1))
    assert_error_follows_window(run, pixels, weights)


@pytest.mark.parametrize(("channels", "filters", "side"), SIZES)
@pytest.mark.parametrize("size", [1e-42, 1, 1e20])
def test_a_window_of_zeros_gives_the_bias(channels, filters, side, size):
    random = np.random.default_rng(2)
    weights = trained(random, channels, filters)
    bias = random.standard_normal(filters, np.float32) * (np.arange(filters) % 2).astype("f")
    x = random.standard_normal((2, channels, side, side)) * size
    x *= random.random((2, 1, side, side)) < 0.1

    is_empty = exact(abs(x), abs(weights)) == 0
    result = convolution(weights, bias)(x)
    assert is_empty.mean() > 0.2
    assert np.all((result == bias[:, None, None])[is_empty])


@pytest.mark.parametrize(("channels", "filters", "side"), SIZES)
@pytest.mark.parametrize("step", [1, 1 / 16])
def test_whole_numbers_count_exactly_beside_trained_filters(channels, filters, side, step):
    random = np.random.default_rng(3)
    weights = trained(random, channels, filters)
    weights[-1] = random.integers(1, 5, (channels, 3, 3)) * step
    x = random.integers(0, 9, (1, channels, side, side))

    np.testing.assert_array_equal(convolution(weights)(x)[:, -1], exact(x, weights)[:, -1])


@pytest.mark.parametrize("hidden", [np.s_[:, :, 2], np.s_[5, 1:], np.s_[2, 0]])
def test_a_weight_of_zero_hides_what_lies_under_it(hidden):
    random = np.random.default_rng(4)
    weights = trained(random, 16, 16)
    weights[hidden] = 0
    x = random.standard_normal((1, 16, 24, 24))
    x[0, 0] = np.where(random.random((24, 24)) < 0.5, 1e6, 0)

    assert_error_follows_window(convolution(weights), x, weights)


def test_the_choice_of_method_does_not_depend_on_company():
    random = np.random.default_rng(5)
    weights = trained(random, 24, 80)
    x = random.standard_normal((5, 24, 30, 27)) * (random.random((5, 1, 30, 27)) < 0.35)
    expected = convolution(weights, threads=1, slicing=False)(x)

    assert_same(convolution(weights, threads=3)(x), expected)
    assert_same(convolution(weights, slicing=(1, 2))(x), expected)
    assert_same(convolution(weights)(x[3:4]), expected[3:4])

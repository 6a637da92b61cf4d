"""Fourier transforms, against NumPy in float64."""

import numpy as np
import pytest

import headrace as hr
from reference import assert_close
from single_node import Random, run_node


def parts(signal, dtype=np.float32):
    return np.stack([signal.real, signal.imag], -1).astype(dtype)


def joined(signal):
    return signal.astype(np.float64) @ [1, 1j][: signal.shape[-1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [1, 2, 7, 12, 47, 53, 97, 106, 400])
@pytest.mark.parametrize("axis", [1, -2])
def test_transforms_cut_or_pad_their_input(dtype, length, axis):
    signal = Random().floats(2, 12, 9, 2, dtype=dtype)
    real = signal[..., :1]
    options = {"n": length, "axis": axis % 4}

    def transform(x, **attributes):
        return run_node("DFT", x, np.array(length), np.array(axis), **attributes)

    assert_close(transform(signal), parts(np.fft.fft(joined(signal), **options), dtype))
    assert_close(transform(signal, inverse=1), parts(np.fft.ifft(joined(signal), **options), dtype))
    assert_close(transform(real, onesided=1), parts(np.fft.rfft(joined(real), **options), dtype))
    assert_close(
        transform(signal, inverse=1, onesided=1),
        np.fft.irfft(joined(signal), **options)[..., None].astype(dtype),
    )


@pytest.mark.parametrize("has_window", [False, True])
@pytest.mark.parametrize(("samples", "step"), [(20, 3), (21, 50), (333, 7)])
def test_short_time_transform(samples, step, has_window):
    signal = Random().floats(2, samples, 1)
    window = np.hanning(20).astype(np.float32) if has_window else None
    frames = np.lib.stride_tricks.sliding_window_view(joined(signal), 20, axis=1)[:, ::step]

    actual = run_node("STFT", signal, np.array(step), window, None if has_window else np.array(20))
    assert_close(actual, parts(np.fft.rfft(frames * window if has_window else frames)))


def test_a_signal_shorter_than_a_frame_is_refused():
    with pytest.raises(hr.InputError, match="frames of 20"):
        run_node("STFT", Random().floats(1, 19, 1), np.array(1), None, np.array(20))


@pytest.mark.parametrize("length", [4, 20, 53, 400])
def test_a_bin_that_cancels_has_a_phase_and_no_magnitude(length):
    signal = np.ones((1, length, 1), np.float32)
    real, imaginary = run_node("STFT", signal, np.array(1), None, np.array(length))[0, 0].T

    assert not np.arctan(imaginary / real).any()
    assert np.sqrt(real**2 + imaginary**2).tolist() == [length, *[0] * (length // 2)]


def exported_phase(spectrum):
    """atan2, as PyTorch's exporter spells it."""
    real, imaginary = np.moveaxis(spectrum, -1, 0)
    angle = np.arctan(imaginary / real)
    return np.where(real < 0, np.where(imaginary > 0, angle + np.pi, angle - np.pi), angle)


@pytest.mark.parametrize("length", [4, 20, 21, 106])
@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
def test_a_negative_real_bin_has_the_phase_plus_pi(length, size):
    signal = Random().floats(40, length, 1) * np.float32(size)
    expected = np.angle(np.fft.rfft(joined(signal)).round(12 - int(np.log10(size))) + 0j)
    assert (expected == np.pi).sum() > 10

    frames = run_node("STFT", signal, np.array(1), None, np.array(length))
    for spectrum in (frames[:, 0], run_node("DFT", signal, onesided=1)):
        np.testing.assert_allclose(exported_phase(spectrum), expected, atol=1e-5)


@pytest.mark.parametrize("length", [20, 53])
def test_a_negative_real_bin_keeps_its_phase_in_float16(length):
    signal = Random().floats(40, length, 1, dtype=np.float16)
    signal[0] = 0
    expected = np.fft.rfft(joined(signal.astype(np.float64)))
    is_negative = expected[:, 0].real < 0
    assert is_negative.sum() > 10

    frames = run_node("STFT", signal, np.array(1), None, np.array(length))
    for spectrum in (frames[:, 0], run_node("DFT", signal, onesided=1)):
        assert spectrum.dtype == np.float16
        assert not spectrum[0].any()
        assert (spectrum[:, 0, 1] == is_negative * 2.0**-24).all()
        np.testing.assert_allclose(spectrum, parts(expected), rtol=1e-3, atol=1e-7)


def test_a_long_transform_of_prime_length():
    signal = Random().floats(1, 200_003, 2, dtype=np.float64)
    expected = parts(np.fft.fft(joined(signal)), np.float64)
    np.testing.assert_allclose(run_node("DFT", signal), expected, atol=1e-9)


def test_silence_has_no_spectrum():
    assert not run_node(
        "STFT", np.zeros((1, 9, 1), np.float32), np.array(1), None, np.array(4)
    ).any()

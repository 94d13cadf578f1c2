"""The noise in a stack of flats or darks: what is left without the scene, flicker and faults."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, fdtri

from xraylib_nb._checks import Floats, Integers
from xraylib_nb.stats.samples import Flags

Centre = Callable[[Floats], Floats]  # of each column


class Stack(NamedTuple):
    """A cleaned stack. Its frames and images are flattened."""

    readings: NDArray[Any]  # (frames, pixels) in the user's own type, less the `broken` frames
    broken: list[int]
    noise: NDArray[np.float32]  # in units of `sigma`, and 0 for an outlier
    mean: Floats
    variance: Floats
    outliers: Floats  # how many each pixel has
    worst: Floats  # its furthest reading, in units of the limit for outliers
    noisy: Flags  # unlike the other pixels even without its outliers
    still: Flags  # far quieter than the others, or constant
    flicker: Floats  # (frames, 2): a pixel's readings change by flicker @ [signal, 1]
    sigma: float
    step: float  # between the levels of rounded readings


def blocks(frames: int, pixels: int) -> list[slice]:
    """Split the pixels into parts whose readings fit in the processor's cache."""
    size = 2**16 // frames + 1
    return [slice(start, start + size) for start in range(0, pixels, size)]


def groups(brightness: Floats) -> list[Integers]:
    """Sort the pixels into groups of like brightness."""
    return np.array_split(np.argsort(brightness), np.clip(brightness.size // 50, 1, 32))


def clean(readings: NDArray[Any], pixels: Integers, zero: Floats, flats: Stack | None) -> Stack:
    """Fit a model to a sample of the `pixels`, and judge all their readings by it.

    A reading is `zero`, plus a signal that may flicker, plus noise that grows with the signal.
    Darks may not vary at all, so they take their scale from their `flats`.
    """
    chosen = np.sort(np.random.default_rng(0).choice(pixels, min(pixels.size, 2000), replace=False))
    sample = readings[:, chosen] - zero[chosen]
    signal, gaps = np.median(sample, axis=0), abs(np.diff(sample, axis=0))
    scale = flats.sigma / 20 if flats else np.median(abs(sample - signal)[sample != signal])
    # The smallest gaps are alike only if readings are rounded. Those in the last bits are ties.
    least, step = np.quantile(np.append(gaps[gaps > scale / 1e3], scale), [0.005, 0.01])
    step = flats.step if flats else step * (step < 1.2 * least)
    hot = 10 * (np.quantile(abs(signal), 0.99, method="nearest") + scale)
    sample = sample[:, abs(signal) < hot]  # one hot pixel would steer the fit
    grain = max(step, scale * (np.mean(gaps == 0) > 0.5))  # sparse photons are steps of a kind
    broken = _broken_frames(sample, grain)
    if broken.any():
        readings, sample = readings[~broken], sample[~broken]
    n, flicker = len(readings), np.multiply(*_fit_flicker(sample, grain, _mean)[:2])

    signal, residual = _split(sample, flicker)
    spread, alike = _median(abs(residual)), groups(signal)
    limit = np.where((signal > 5 * spread) & (spread > 0), 15 * spread, 100 * scale)
    levels = np.array([signal[group].mean() for group in alike])
    for _ in range(3):
        inside = np.where(abs(residual) <= limit, residual, 0)
        own, mean = inside.var(axis=0, ddof=1), abs(signal + inside.mean(axis=0))
        curve = np.array([np.median(own[group]) for group in alike]) / chdtri(n - 1, 0.5) * (n - 1)
        curve = np.maximum.accumulate(curve)
        photon = max(flats.sigma / 2 if flats else np.median(own / (mean + scale / 1e6)), step)
        limit = 5 * (np.sqrt(np.interp(signal, levels, curve)) + photon)
    sigma = np.sqrt(curve.mean()) or scale

    noise, (noisy, still) = np.zeros(readings.shape, np.float32), np.zeros((2, zero.size), bool)
    mean, variance, outliers, worst = np.zeros((4, zero.size))
    for part in blocks(n, zero.size):
        values = readings[:, part] - zero[part]
        signal, residual = _split(values, flicker, _mean)
        for robust in (False, True):  # medians are slow, so only a pixel with outliers gets one
            usual = np.interp(signal, levels, curve) + photon * np.maximum(signal - levels[-1], 0)
            far = np.maximum(residual.max(axis=0) - 4 * photon, -residual.min(axis=0))
            limit = 5 * np.sqrt(usual) + photon + scale / 1e6  # photons skew the noise upwards
            if not robust:  # an outlier pulls the mean towards itself
                hit = np.flatnonzero((far > limit * (1 - 1 / n)) | (abs(signal) > hot))
                signal[hit], residual[:, hit] = _split(values[:, hit], flicker)
            if not hit.size:
                break
        rest = residual[:, hit]
        tame = (rest >= -limit[hit]) & (rest <= limit[hit] + 4 * photon)
        kept = np.maximum(tame.sum(axis=0), 2)
        signal[hit] += (shift := (rest * tame).sum(axis=0) / kept)
        residual[:, hit] = (rest - shift) * tame * np.sqrt((n - 1) / (kept - 1))
        squares = np.einsum("tp,tp->p", residual, residual)
        mean[part], variance[part] = zero[part] + signal, squares / (n - 1)
        outliers[part][hit], worst[part] = n - kept, far / limit
        too_wide = squares > 1.5 * chdtri(n - 1, 1e-6) * (usual + photon**2)
        noisy[part] = too_wide | (outliers[part] > n / 2) | (abs(signal) > hot)
        still[part] = squares <= chdtri(n - 1, 1 - 1e-6) * usual / 8 + (scale / 1e4) ** 2
        noise[:, part] = residual * (~noisy[part] / sigma)
    images = mean, variance, outliers, worst, noisy, still
    return Stack(readings, broken.nonzero()[0].tolist(), noise, *images, flicker, sigma, step)


def _mean(values: Floats) -> Floats:
    return values.mean(axis=0)


def _median(values: Floats) -> Floats:
    """Several times faster than `np.median`."""
    return np.sort(values, axis=0)[[len(values) // 2, (len(values) - 1) // 2]].mean(axis=0)


def _split(values: Floats, flicker: Floats, centre: Centre = _median) -> tuple[Floats, Floats]:
    """Return each pixel's signal, and its readings less that and the flicker."""
    signal, steady = centre(values), values
    for _ in range(flicker.any() * (1 if centre is _mean else 2)):
        signal = centre(steady := values - flicker @ [signal, np.ones(signal.size)])
    return signal, steady - signal


def _fit_flicker(sample: Floats, step: float, centre: Centre) -> tuple[Floats, bool, Floats]:
    """Return the flicker, whether it is more than noise, and the noise left in each frame."""
    (n, size), flicker = sample.shape, np.zeros((len(sample), 2))
    offset = size > 9  # fewer pixels cannot spare a second parameter
    for _ in range(4):
        signal, residual = _split(sample, flicker)
        ends = np.sort(residual)[:, [size // 16, -1 - size // 16]]
        residual = np.clip(residual, ends[:, :1] - 2 * step, ends[:, 1:] + 2 * step)
        # In even light the signals differ only by noise, which the slope must not follow.
        x, damping = signal - offset * signal.mean(), size * (np.median(residual.var(1)) + step**2)
        slope = residual @ x / (x @ x + damping or 1)
        change = np.stack([slope, offset * (residual.mean(axis=1) - slope * signal.mean())], axis=1)
        flicker += change - centre(change)
    residual -= change @ [signal, np.ones(size)]
    by_chance = 1.5 * sum(band.sum(axis=1).var() for band in np.array_split(residual, 6, axis=1))
    real = (flicker @ [signal.sum(), size]).var() > by_chance * fdtri(n - 1, 4 * n - 4, 0.9999)
    return flicker, real, residual.std(axis=1)


def _broken_frames(sample: Floats, step: float) -> Flags:
    """Flag the frames that have far more or less noise than the rest, or repeat the last one."""
    same = np.mean(sample[1:] == sample[:-1], axis=1)
    broken = np.append(False, (same == 1) & (same.mean() ** sample.shape[1] < 1e-12))
    spread = _fit_flicker(sample[~broken], step, _median)[2]
    score = np.log(spread + np.median(spread) / sample.shape[1] + step / 2 + 1e-300)
    score = abs(score - np.median(score))
    broken[~broken] = score > 0.2 + 8 * max(np.median(score), sample.shape[1] ** -0.5)
    return broken

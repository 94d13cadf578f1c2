"""The covariances between nearby pixels and frames, summed for as long as they stand out."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xraylib_nb._checks import Floats, Integers
from xraylib_nb.diagnostics.frame_stacks import Stack
from xraylib_nb.diagnostics.noise_power import covariance
from xraylib_nb.stats.samples import Flags

_RINGS, _LAGS = 20, 12  # how far correlation is looked for; it must die away in two thirds of that


class Noise(NamedTuple):
    """The noise of some pixels, from differences between frames, so that drift hardly counts."""

    window: Floats  # the covariance of a pixel with those round it, in the order of an FFT
    sparsity: Floats  # the pixels for each pair that measured those
    lags: Floats  # half the mean square difference of frames that are so many `apart`
    apart: Floats
    frames: int
    pixels: float  # as many equally bright ones would measure the noise as well


class Sum(NamedTuple):
    """A sum of covariances, and its relative error."""

    value: float
    error: float


def measure_noise(stack: Stack, used: Flags, signal: Floats) -> Noise:
    """Measure the `used` pixels of an image, without any change that is common to them."""
    from scipy.fft import next_fast_len

    n, count, flat = len(stack.noise), np.count_nonzero(used), used.ravel()
    tilt, flickers = flat * (signal - signal[flat].mean()), stack.flicker.any()
    common = [flat, tilt] if count > 9 else [flat * signal]
    common = common if flickers and tilt.any() else [flat]
    basis = np.array([image / np.sqrt(np.sum(image**2)) for image in common], np.float32)
    amounts, products = stack.noise @ basis.T, np.zeros((n, min(n, _LAGS + 1)))

    def frames() -> Iterator[Floats]:
        for t in range(n):
            frame = stack.noise[t] * flat - np.dot(amounts[t], basis)
            products[t, : t + 1] = (stack.noise[max(t - _LAGS, 0) : t + 1] @ frame)[::-1]
            yield frame.reshape(used.shape)

    reach = np.minimum(np.array(used.shape) // 2, _RINGS)
    near = np.ix_(*(np.r_[0 : far + 1, -far:0] for far in reach))
    padded = [next_fast_len(size, real=True) for size in used.shape + reach]
    differences = (b - a for a, b in pairwise(frames()))
    window, pairs = (image[near] for image in covariance(differences, used, padded))
    weights = flat * (abs(signal) + stack.sigma)  # bright pixels lose more to the common change
    scale = stack.sigma**2 / 2 / (1 - np.sum(basis**2 @ weights) / weights.sum())
    window, ring = window * scale / (n - 1), rings(window)
    core = ring <= min(count**0.5 // 6, 6)  # each frame's mean took its variance from every offset
    window += (ring > 0) * window[core].sum() / (count - core.sum())

    # Brighter frames are noisier, which must not pass for a change with the lag.
    flicker, own = stack.flicker @ [signal[flat].mean(), 1], products[:, 0]
    own = own - flicker * (flicker @ own) / (flicker @ flicker or 1) * n / max(n - 2, 1)
    lags = {k: np.mean(own[k:] + own[:-k] - 2 * products[k:, k]) for k in range(1, n)[:_LAGS]}
    if n // 2 > _LAGS:  # slow drift shows only in the variance of the whole stack
        lags[n // 2] = 2 * own.sum() / (n - 1)
    apart, squares = np.array(list(lags.items())).T
    variance = stack.variance[flat] / stack.sigma**2 + 1e-100
    pixels = count / max(np.mean(variance**2) / variance.mean() ** 2 * (n - 1) / (n + 1), 1)
    return Noise(window, count / pairs, squares * scale / count, apart, n, pixels)


def rings(window: Floats) -> Integers:
    """Return the distance of each offset, rounded up."""
    offsets = (np.rint(np.fft.fftfreq(n) * n) for n in window.shape)
    return np.ceil(np.hypot(*np.ix_(*offsets))).astype(int)


def blur_area(noise: Noise) -> float:
    """Return how many pixels it takes to measure a variance as well as an independent one does."""
    by_chance = 1.5 * noise.sparsity.sum() / (noise.frames - 1) / noise.pixels
    return max(np.sum((noise.window / (noise.window[0, 0] or 1)) ** 2) / (1 + by_chance), 1)


def over_pixels(lit: Noise, base: Noise, sign: int) -> tuple[Sum, str]:
    """Return the sum of `lit - base` over rings round a pixel, and where correlation lasts.

    How far to sum is judged from `lit + sign * base`.
    """
    windows, ring, places = np.array([lit.window, base.window]), rings(lit.window), []

    def by_ring(*images: Floats) -> Floats:
        return np.array([np.bincount(ring.flat, x.flat)[: _RINGS + 1] for x in images], float)

    # Bartlett's error for one offset. It counts twice, and successive differences share a frame.
    units = np.array([3 / (noise.frames - 1) / noise.pixels for noise in (lit, base)])
    scale = units @ np.maximum.accumulate(by_ring(*windows).cumsum(axis=1), axis=1) ** 2
    least = 0.01 * (lit.window - base.window)[ring < 4].sum()
    for place, axis in ("along rows", 0), ("along columns", 1):
        line = np.indices(ring.shape)[axis] == 0
        far = line & (ring > max(ring[line].max() / 2, 4))
        shared = windows[:, far].sum(axis=1)
        if shared[0] > max(4.2 * np.sqrt(scale[:4].max() * lit.sparsity[far].sum()), least):
            windows[:, line] -= shared[:, None] / far.sum()
            scale += units @ shared**2
            places.append(place)
    terms, (sizes,) = by_ring(*windows), by_ring(lit.sparsity * (ring > 0))
    # Glare reaches further than would a blur that leaves neighbours so little alike.
    own, beside = (terms[0] - terms[1])[:2]
    widest = 4 + 3 / max(1 - beside / np.sum(ring == 1) / own, 0.1) ** 0.5
    most = int(np.clip(np.sum(4 * sizes.cumsum() <= lit.pixels) - 1, 1, widest))
    k, lasts, unseen = _reach([1, sign] @ terms, sizes, np.diag(sizes), scale, most)
    value = np.sum((terms[0] - terms[1])[: k + 1])
    error = np.hypot(np.sqrt(scale[k] * sizes[: k + 1].sum()) / (value or 1), unseen)
    return Sum(value, error), " and ".join(places) or "over a wide area" * lasts


def over_frames(lit: Noise, base: Noise, sign: int) -> tuple[Sum, float, bool]:
    """Return the same sum over nearby frames, one frame's part of it, and whether they drift."""
    n, apart, sizes = lit.frames, lit.apart[:, None], 2.0 * np.arange(lit.apart.size) + 1
    both = np.column_stack([lit.lags, np.interp(lit.apart, base.apart, base.lags)])
    # A covariance is how far a lag falls short of the plateau, which the next three measure.
    further = lit.apart - apart
    plateau = (further >= 0) & (further < 3)
    plateau = plateau / plateau.sum(axis=1, keepdims=True)
    sums = sizes[:, None] * plateau - 2 * (further < 0)
    terms = np.diff(sums, axis=0, prepend=0)
    # The lags share the errors of the frames' variances, and each has that of its own covariance.
    shares = np.sum([np.arange(n) >= apart, np.arange(n) < n - apart], axis=0) / (n - apart)
    errors = shares @ shares.T / 2 + np.diag(1 / (n - lit.apart))
    units = [blur_area(c) * (n - 1) / (c.frames - 1) / c.pixels for c in (lit, base)]
    scale = np.maximum.accumulate(sums @ both) ** 2 @ units
    covariance, most = terms @ errors @ terms.T, 2 * _LAGS // 3
    k, lasts, unseen = _reach(terms @ both @ [1, sign], sizes, covariance, scale, most)
    lags = both @ [1, -1]
    single = lags[k] if lasts else plateau[k] @ lags  # under drift the nearest lag must do
    value = sizes[k] * single - 2 * lags[:k].sum()
    error = np.hypot(np.sqrt(scale[k] * sums[k] @ errors @ sums[k]) / (value or 1), unseen)
    return Sum(value, error), single, lasts


def _reach(
    terms: NDArray[Any], sizes: NDArray[Any], covariance: Floats, scale: Floats, most: int
) -> tuple[int, bool, float]:
    """Return the last term to sum, whether correlation lasts beyond it, and the share it may hide.

    Terms are summed while they are significant, and a little further for the tail under the noise.
    Each is a sum over `sizes` offsets. If correlation ends at term k, sums of terms have errors of
    covariance `scale[k] * covariance`. One term's is less, as its neighbours err with it.
    """
    scores = terms / np.sqrt(np.sqrt(scale[0] * np.roll(scale, 1)) * covariance.diagonal() + 1e-300)
    run = int(np.argmin(np.append(abs(scores) > 3.3, False)[1:]))
    k = min(wanted := run + (run + 2) // 3, most, terms.size - 1)
    value, following = terms[: k + 1].sum(), slice(k + 1, k + 2)

    # Correlation lasts if it shows further out, is cut short, or has not fallen to a quarter.
    far_errors = np.sqrt(scale[k] * covariance[k + 2 :, k + 2 :].cumsum(0).cumsum(1).diagonal())
    far_out = np.any(terms[k + 2 :].cumsum() > np.maximum(4.2 * far_errors, 0.01 * value))
    cut_short = k < wanted and np.any((scores[following] > 2.5) & (terms[following] > 0.03 * value))
    floor = min(terms[j : j + 2].sum() / (sizes[j : j + 2].sum() or 1) for j in range(1, k + 2))
    above_floor = terms[1:] > 4 * floor * sizes[1:]
    if far_out or cut_short or (run > 2 and not above_floor[0]):
        return int(np.argmin(np.append(above_floor[: min(k, run)], False))), True, 0
    # What is too faint to be significant may still be there.
    unseen = terms[following].clip(0) ** 2 / 2 + scale[k] * covariance.diagonal()[following] / 9
    return k, False, unseen.sum() ** 0.5 / (value or 1)

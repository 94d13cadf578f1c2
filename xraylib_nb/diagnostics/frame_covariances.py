"""The covariances between nearby pixels and frames, summed for as long as they stand out."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xraylib_nb._checks import Floats, Integers
from xraylib_nb.diagnostics.frame_stacks import Stack
from xraylib_nb.diagnostics.noise_power import SPARSEST, covariance
from xraylib_nb.stats.samples import Flags

_RINGS, _LAGS = 20, 12  # how far correlation is looked for; it must die away in two thirds of that
_PLATEAU = 3  # lags; more would measure it better, but let drift in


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
    if n // 2 > _LAGS:  # slow drift shows only in the whole stack's variance, a long lag of sorts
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
        if shared[0] > max(4.2 * np.sqrt(scale[:8].max() * lit.sparsity[far].sum()), least):
            windows[:, line] -= shared[:, None] / far.sum()
            scale += units @ shared**2
            places.append(place)
    terms, (sizes,) = by_ring(*windows), by_ring(lit.sparsity * (ring > 0))
    most = int(np.clip(np.sum(4 * sizes.cumsum() <= lit.pixels) - 1, 1, 2 * _RINGS // 3))
    # Crosstalk to one distant pixel would be lost in the noise of its ring.
    noise = np.sqrt(scale[ring.clip(0, _RINGS)] * lit.sparsity / 2)
    strays = ring[
        (windows[0] + sign * windows[1] > np.maximum(5 * noise, least)) & (ring <= _RINGS)
    ]
    k, lasts, unseen = _reach([1, sign] @ terms, sizes, np.diag(sizes), scale, most, strays)
    value = np.sum((terms[0] - terms[1])[: k + 1])
    unmeasured = np.mean(lit.sparsity[ring <= k] > SPARSEST - 1)  # as with alternate rows masked
    errors = np.sqrt(scale[k] * sizes[: k + 1].sum()) / (value or 1), unseen, unmeasured
    return Sum(value, math.hypot(*errors)), " and ".join(places) or "over a wide area" * lasts


def over_frames(lit: Noise, base: Noise, sign: int) -> tuple[Sum, float, bool]:
    """Return the same sum over nearby frames, one frame's part of it, and whether they drift.

    The lags rise to a plateau, the variance, and each falls short of it by its covariance. If the
    lags past k are on the plateau, the sum is (2k + 1) × plateau − 2 × (the first k lags).
    """
    n, apart, sizes = lit.frames, lit.apart[:, None], 2.0 * np.arange(lit.apart.size) + 1
    both = np.column_stack([lit.lags, np.interp(lit.apart, base.apart, base.lags)])
    further = lit.apart - apart
    plateau = (further >= 0) & (further < _PLATEAU)
    plateau = plateau / plateau.sum(axis=1, keepdims=True)
    sums = sizes[:, None] * plateau - 2 * (further < 0)  # row k weighs the lags as above
    terms = np.diff(sums, axis=0, prepend=0)
    # A lag errs with the variances of the frames that it `uses`, and with its own covariance.
    uses = np.sum([np.arange(n) >= apart, np.arange(n) < n - apart], axis=0) / (n - apart)
    errors = uses @ uses.T / 2 + np.diag(1 / (n - lit.apart))
    units = [blur_area(c) * (n - 1) / (c.frames - 1) / c.pixels for c in (lit, base)]
    scale = np.maximum.accumulate(sums @ both) ** 2 @ units
    covariance, most = terms @ errors @ terms.T, 2 * _LAGS // 3
    k, lasts, unseen = _reach(terms @ both @ [1, sign], sizes, covariance, scale, most, [])
    lags = both @ [1, -1]
    single = lags[k] if lasts else plateau[k] @ lags  # under drift the nearest lag must do
    value = sizes[k] * single - 2 * lags[:k].sum()
    # A faint, long tail tilts the plateau, and adds some twenty times that tilt to the sum.
    # Three errors must cover that.
    beyond = further[k] >= _PLATEAU
    tilt = beyond / (beyond.sum() or 1) - plateau[k] * beyond.any()
    tail = 8 * max(tilt @ lags - np.sqrt(scale[k] * tilt @ errors @ tilt), 0) * (not lasts)
    error = np.sqrt(scale[k] * sums[k] @ errors @ sums[k] + tail**2) / (value or 1)
    return Sum(value, math.hypot(error, unseen)), single, lasts


def _reach(
    terms: NDArray[Any],
    sizes: NDArray[Any],
    covariance: Floats,
    scale: Floats,
    most: int,
    strays: ArrayLike,
) -> tuple[int, bool, float]:
    """Return the last term to sum, whether correlation lasts beyond it, and the share it may hide.

    Terms are summed while they are significant, on to any that stand out alone or are `strays`,
    and a little further for the tail under the noise. Each is a sum over `sizes` offsets. If
    correlation ends at term k, the errors of wide sums have the covariance `scale[k] * covariance`.
    """
    # One term errs less than a wide sum does, but more than with no correlation: take the middle.
    scores = terms / np.sqrt(np.sqrt(scale[0] * np.roll(scale, 1)) * covariance.diagonal() + 1e-300)
    run = int(np.argmin(np.append(abs(scores) > 3.3, False)[1:]))
    alone = np.flatnonzero((scores > 5) & (terms > 0.01 * terms[0]))
    run = int(np.r_[run, strays, alone[alone <= most]].max())
    k = min(wanted := run + (run + 2) // 3, most, terms.size - 1)
    value, following = terms[: k + 1].sum(), slice(k + 1, k + 2)

    far_errors = np.sqrt(scale[k] * covariance[k + 2 :, k + 2 :].cumsum(0).cumsum(1).diagonal())
    far_out = np.any(terms[k + 2 :].cumsum() > np.maximum(4.2 * far_errors, 0.01 * value))
    cut_short = k < wanted and np.any((scores[following] > 2.5) & (terms[following] > 0.03 * value))
    # Glare and drift are a floor under the covariances, which blur and lag stand well above.
    floor = min(terms[j : j + 2].sum() / (sizes[j : j + 2].sum() or 1) for j in range(1, k + 2))
    above_floor = terms[1:] > 4 * floor * sizes[1:]
    if far_out or cut_short or (run > 2 and floor > 0 and not above_floor[0]):
        return int(np.argmin(np.append(above_floor[: min(k, run)], False))), True, 0
    # The next term may be real. Three of these errors cover twice its estimate, or its own error.
    unseen = terms[following].clip(0) ** 2 / 2 + scale[k] * covariance.diagonal()[following] / 9
    return k, False, unseen.sum() ** 0.5 / (value or 1)

"""Frames that beat against a coarse clock, so that its ticks hold now more frames and now fewer."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xraylib_nb._checks import Floats, Integers

_TICKS = 2**17  # more would show only harmless beats
_SMOOTHING = 31  # ticks; slower changes are the source's


class Comb(NamedTuple):
    """Evenly spaced ticks that are a `step` up or down, and the sum of squares this explains."""

    explained: float
    step: float
    first: float
    spacing: float


def beats(
    ticks: Floats, counts: Integers, harmless: float, *, exact: bool, known_frames: bool
) -> bool:
    """Say whether the clock adds over `harmless` to the variance/mean of the ticks' `counts`.

    A beat gives evenly spaced ticks one frame more, or one fewer, and jitter moves a frame to the
    next tick. A source's own changes are smoother, or have no pattern. But if the ticks are
    `known_frames`, what recurs evenly is the source's. Stamps whose spacing is not `exact` are
    seldom a clock's ticks, so only a plain beat counts against them.
    """
    early = ticks < _TICKS
    held = np.bincount(ticks[early].astype(int), counts[early]).astype(float)
    held = held[1:-1]  # the ends may be partial
    if held.size < 10 or not held.any():
        return False
    if not known_frames and _jumps_recur(held):
        return True
    if not exact:
        return False
    smooth = np.convolve(np.pad(held, _SMOOTHING // 2, "symmetric"), np.ones(_SMOOTHING), "valid")
    changes = held - smooth / _SMOOTHING
    # These are in units of the mean count. The covariance with the next tick is positive if the
    # source varies smoothly, and negative if what one tick gains the next loses.
    variance = changes @ changes / held.sum() / (1 - 1 / _SMOOTHING)
    with_next = changes[1:] @ changes[:-1] / held.sum() + variance / _SMOOTHING
    excess, error = variance - 1, variance / held.size**0.5
    if excess < max(harmless, 2.5 * np.sqrt(2 / held.size)) or with_next > excess / 4 + error:
        return False
    moved = with_next < -max(3 * error, excess / 8)
    if moved and not known_frames:
        return True
    if known_frames and not moved:
        return False
    # The search is slow, so it covers just enough ticks to show such a beat, round the likeliest.
    size = min(int(np.clip(200 / excess, 512, 1024)), held.size)
    part = np.arange(size) + np.clip(abs(changes).argmax() - size // 2, 0, held.size - size)
    recurs = _comb_fits(changes[part], held[part].mean(), 1.2 * np.median(counts))
    return not recurs if known_frames else recurs


def _jumps_recur(held: Floats) -> bool:
    """Find a beat of many repeats, even in a source that varies, since that does so smoothly."""
    from scipy import fft

    jumps = np.diff(held)
    lags = jumps.size // 2
    size = fft.next_fast_len(jumps.size + lags, real=True)
    products, squares = fft.irfft(abs(fft.rfft([jumps, jumps**2], size)) ** 2, size)[:, :lags]
    # Each lag has its own error, so that two bursts do not pass for a pattern.
    score = products[2:] / np.sqrt(squares[2:].clip(1))
    pattern = products[2 + score.argmax()]
    return score.max() > 6.5 and products[0] + 2 * products[1] < pattern / 2


def _comb_fits(changes: Floats, mean: float, one_frame: float) -> bool:
    """Find a beat however seldom it repeats, in a source that is otherwise steady."""
    size, squares, comb = changes.size, float(changes @ changes), _best_comb(changes, one_frame)
    noise = max((squares - comb.explained) / size, mean) + comb.step / 3  # it grows with the count
    teeth = changes[np.arange(comb.first, size, comb.spacing).astype(int)]
    # Among many dropped frames or bursts, three fall on a comb by chance. So unless the comb
    # explains most of the excess, it must hold without its three highest teeth.
    others = np.sort(teeth * np.sign(comb.step))[:-3].sum().clip(0) ** 2 / teeth.size
    evidence = comb.explained if comb.explained > 0.7 * (squares - size * mean) else others
    return evidence > (8 + 4 * np.log(size)) * noise


def _best_comb(changes: Floats, highest: float) -> Comb:
    """Return the comb that fits best, of those whose step is no more than `highest`."""
    size, padded = changes.size, np.pad(changes.astype(np.float32), (0, 3 * changes.size))

    def fit(spacings: Floats, phase: float) -> Comb:
        folds = sliding_window_view(padded, min(int(spacings[-1]) + 1, size))  # by first tooth
        teeth = np.outer(spacings, np.arange(size // spacings[0] + 1)) + phase
        sums = folds[teeth.astype(int)].sum(axis=1)
        weights = np.ceil((size - np.arange(folds.shape[1])) / spacings[:, None])
        weights *= 1 - weights / size
        steps = np.clip(sums / weights, -highest, highest)
        explained = steps * (2 * sums - steps * weights)
        best = np.unravel_index(explained.argmax(), explained.shape)
        return Comb(explained[best], steps[best], best[1] + phase, float(spacings[best[0]]))

    # Neighbouring spacings differ by half a tick at the last tooth, and then by a sixteenth.
    bands = np.outer(2 ** np.arange(1, np.log2(size), 0.25), np.arange(1, 2**0.25, 0.5 / size))
    rough = max(fit(spacings, phase) for spacings in bands for phase in (0.25, 0.75))
    near = rough.spacing * (1 + np.linspace(-1, 1, 33) / size)
    return max(rough, *(fit(near, phase) for phase in np.arange(8) / 8))

"""Frames that beat against a coarse clock, so that its ticks hold now more frames and now fewer."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xraylib_nb._checks import Floats, Integers

_TICKS = 2**17  # more would show only harmless beats
_SMOOTHING = 31  # ticks; slower changes are the source's


class Comb(NamedTuple):
    """Evenly spaced ticks whose counts are a `step` up or down, and the squares that explains."""

    explained: float
    step: float
    first: float
    spacing: float


def beats(ticks: Floats, counts: Integers, harmless: float, *, known_frames: bool) -> bool:
    """Say whether the clock adds over `harmless` to the variance/mean of the ticks' `counts`.

    A beat gives evenly spaced ticks one frame more, or one fewer, and jitter moves a frame to the
    next tick. A source's own changes are smoother, or have no pattern. But if the ticks are
    `known_frames`, what recurs evenly is the source's.
    """
    early = ticks < _TICKS
    held = np.bincount(ticks[early].astype(int), counts[early])[1:-1]  # the ends may be partial
    if held.size < 10 or not held.any():
        return False
    smooth = np.convolve(np.pad(held, _SMOOTHING // 2, "symmetric"), np.ones(_SMOOTHING), "valid")
    changes = held - smooth / _SMOOTHING
    variance = changes @ changes / held.sum() / (1 - 1 / _SMOOTHING)
    excess, error = variance - 1, variance / held.size**0.5
    with_next = changes[1:] @ changes[:-1] / held.sum() + variance / _SMOOTHING
    if excess < max(harmless, 2.5 * np.sqrt(2 / held.size)) or with_next > excess / 4 + error:
        return False
    moved = with_next < -max(2.5 * error, excess / 8)  # what one tick gains, the next loses
    # The search is slow, so it covers just enough ticks to show such a beat, round the likeliest.
    size = min(int(np.clip(200 / excess, 512, 1024)), held.size)
    part = np.arange(size) + np.clip(abs(changes).argmax() - size // 2, 0, held.size - size)
    recurs = partial(_recurs, changes[part], held[part].mean(), 1.2 * np.median(counts))
    return moved and not recurs() if known_frames else moved or recurs()


def _recurs(changes: Floats, mean: float, one_frame: float) -> bool:
    """Say whether evenly spaced counts are up, or down, by as much as `one_frame`."""
    size, squares, comb = changes.size, float(changes @ changes), _best_comb(changes, one_frame)
    noise = max((squares - comb.explained) / size, mean) + comb.step / 3  # it grows with the count
    # Any three dropped frames or bursts may fall on a comb, so they count only if there is no more.
    teeth = changes[np.arange(comb.first, size, comb.spacing).astype(int)]
    others = np.sort(teeth * np.sign(comb.step))[:-3].sum().clip(0) ** 2 / teeth.size
    evidence = comb.explained if comb.explained > 0.65 * (squares - size * mean) else others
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

"""What photons' time stamps show of the clock: its frames, and whether it wraps."""

from typing import NamedTuple

import numpy as np

from xraylib_nb._checks import Floats
from xraylib_nb.stats.samples import sort_with_ties
from xraylib_nb.xray.clock_beats import beats

_FEWEST_PHOTONS = 30  # fewer show no pattern that chance could not give
_HARMLESS_ALIASING = 0.01  # in variance/mean


class Frames(NamedTuple):
    """The frames that hold photons: their rising `stamps`, and their `numbers` from 0."""

    stamps: Floats
    numbers: Floats
    frame_s: float
    jitter: float  # how far a stamp may be from its frame's true time, in frames
    per_bin: int

    def number_at(self, times: Floats) -> Floats:
        """Return the number of the frame of each photon."""
        return self.numbers[np.searchsorted(self.stamps, times, "right") - 1]

    def first_from(self, time: float) -> float:
        """Return the number of the first frame, with photons or without, at or after a time."""
        nearest = abs(self.stamps - time).argmin()
        frames_on = (time - self.stamps[nearest]) / self.frame_s
        return self.numbers[nearest] + np.ceil(frames_on - self.jitter)


def refuse_wrapped_clock(times: Floats) -> None:
    """Refuse times that rise in small steps, but for jumps back across most of their span."""
    steps, span = np.diff(times), np.ptp(times)
    jumps = abs(steps) > span / 2
    # A stray time is a jump back and a jump forward, and cancels.
    if times.size < _FEWEST_PHOTONS or np.sign(steps[jumps]).sum() >= 0:
        return
    if steps[~jumps].sum() > span / 4 and np.median(abs(steps)) < span / 10:
        at = np.argmax(steps < -span / 2)
        raise ValueError(
            f"time_s is in order but for jumps back, first from {times[at]:.9g} to "
            f"{times[at + 1]:.9g} at index {at + 1}, as when a clock wraps. Undo that with "
            "np.unwrap(time_s, period=...). If these are several lists of one recording, sort them"
        )


def whole_frames(times: Floats, bin_s: float, frame_s: float | None) -> Frames | None:
    """Return the frames if a bin is a whole number of them, or None if bins of time are safe."""
    stamps, counts = np.unique(sort_with_ties(times[None]), return_counts=True)
    shared = stamps.size < times.size and times.size >= _FEWEST_PHOTONS
    if stamps.size < 2 or not (shared or frame_s):
        return None
    gaps = np.diff(stamps)
    rank = min(max(2, gaps.size // 100), gaps.size // 2)  # past any stray short gaps
    short = np.partition(gaps, rank)[rank]
    # Counting frames gap by gap keeps a drift or a jump of the clock from spreading.
    period = fitted = frame_s or short
    for most in 1, 2, 4, 16, 64, 1024:
        steps = np.round(gaps / period)
        if (used := (steps >= 1) & (steps <= most)).any():
            fitted = gaps[used].sum() / steps[used].sum()
            period = fitted if abs(fitted / (frame_s or fitted) - 1) < 0.01 else period
    steps = np.round(gaps / period)
    misfit = gaps / period - steps
    error = abs(misfit)
    odd = (error > 0.25) | (steps == 0)
    steps[error > 0.25] = np.maximum(gaps[error > 0.25] // period, 1)  # a jump invents no frame
    regular = odd.sum() <= gaps.size / 20 + min(2, gaps.size / 4)
    slip = abs(misfit[~odd].sum()) - (1 + odd.sum()) / 2  # in frames
    if frame_s and (not regular or slip > steps.sum() / 100):
        raise ValueError(
            f"time_s must fall on frames frame_s={frame_s:g} apart, to a quarter of a frame, or "
            f"the counts may alias; its shortest gaps are about {short:.3g} s"
        )
    # Gaps between bursts at random times have no favourite length, and their variance is real.
    quarter, half = np.quantile(gaps, [0.25, 0.5])
    if not (regular or quarter > 0.6 * half or np.sum(gaps < 2 * short) > 5 * (rank + 1)):
        return None
    numbers = np.append(0, steps.cumsum())
    known = bool(frame_s and 1 in steps and abs(fitted / frame_s - 1) < 1e-4)
    exact = gaps[abs(gaps - short) < short / 2].std() < short / 200
    if regular and beats(numbers, counts, _HARMLESS_ALIASING, exact=exact, known_frames=known):
        regular = False

    per_bin, jitter = bin_s / (frame_s or period), error[~odd].max(initial=0)
    leeway = 0.002 * min(per_bin, 5) + per_bin * (jitter + odd.sum() / 2) / max(steps.sum(), 1)
    if regular and per_bin > 0.5 and abs(per_bin - round(per_bin)) < min(leeway, 0.02 * per_bin):
        return Frames(stamps, numbers, period, 0.01 + jitter, round(per_bin))
    # A share `extra` of the bins holds one frame more than the others; at worst, half of them.
    extra = per_bin % 1 if regular else min(per_bin, 0.5)
    variance = extra * (1 - extra) + regular * error.mean() * min(per_bin, 1)
    in_frame = max(counts @ (counts - 1) / times.size, times.size / (steps.sum() + 1))
    if (aliasing := in_frame * variance / per_bin) <= _HARMLESS_ALIASING:
        return None
    if regular:
        raise ValueError(
            f"bin_s must be a whole number of frames, such as {np.ceil(per_bin) * period:.6g}, or "
            f"the counts alias: these photons come in frames of {period:.5g} s; got {bin_s:g}"
        )
    raise ValueError(
        f"these photons come in uneven frames, or in frames too quick for their clock, so bins of "
        f"{bin_s:g} s would alias, adding up to {aliasing:.2g} to variance/mean. Bin by frame "
        "number, or use longer bins. If each time stamp is one frame, give their spacing as frame_s"
    )

"""The gain: the covariances between pixels and frames, summed, over the rise in signal."""

from typing import Any

import numpy as np
from scipy.special import fdtri

from xraylib_nb._checks import Floats
from xraylib_nb.diagnostics.frame_covariances import (
    blur_area,
    measure_noise,
    over_frames,
    over_pixels,
    rings,
)
from xraylib_nb.diagnostics.frame_faults import Findings
from xraylib_nb.diagnostics.frame_stacks import Stack
from xraylib_nb.stats.samples import Flags

_LASTING = (
    "correlation {} does not die away, as with {}. "
    "It is not summed, so a large sum may be noisier than the gain says"
)
_MISFIT = (
    "the variance is not in proportion to the signal, which spoils the gain. Look for a missing or "
    "wrong dark, overflow, a nonlinear response, or pixels of unequal gain"
)


def measure_gain(
    flats: Stack, darks: Stack | None, signal: Floats, used: Flags, zeroed: bool, found: Findings
) -> dict[str, Any]:
    """Return the report's fields for the `used` pixels, and add what spoils them to `found`.

    `zeroed` says that the user gave a dark of some kind. There are no fields if there is no noise.
    """
    n, flat = len(flats.noise), used.ravel()
    level, noise = signal[flat], flats.variance[flat]
    light, smooth = _light(signal.reshape(used.shape), used)
    dim, bright = light <= np.quantile(light, 1 / 3), light >= np.quantile(light, 2 / 3)
    rise = level[bright].mean() - level[dim].mean()
    uneven = level.size > 20 and rise > max(0.07 * level.mean(), 9 * np.sqrt(noise.mean() / n))
    contrast = noise[bright].mean() / noise[dim].mean()

    # The rise is from the dim pixels to the bright, or from the darks to the flats, or from 0.
    if by_slope := not darks and uneven and contrast > (1.5 if smooth else 2):
        thirds = np.zeros((2, *used.shape), bool)
        thirds[:, used] = bright, dim
        lit, base = (measure_noise(flats, third, signal) for third in thirds)
        method = "the slope of variance against mean, assuming that pixels share an offset and gain"
    else:
        lit, rise = measure_noise(flats, used, signal), level.mean()
        nothing = lit._replace(window=0 * lit.window, lags=0 * lit.lags)
        base = measure_noise(darks, used, darks.mean) if darks else nothing
        method = "variance/mean, assuming " + (
            "that the darks hold for the flats" if darks else "no other offset and no read noise"
        )
    window = lit.window - base.window
    if min(own := window[0, 0], lit.lags[0] - base.lags[0]) <= 0:
        return {}
    sign = 1 if by_slope else -1  # dim pixels share the blur and lag, so they help to show them
    space, place = over_pixels(lit, base, sign)
    time, single, drifts = over_frames(lit, base, sign)
    if min(space.value, time.value, single) <= 0:
        return {}
    if place:
        causes = "row noise, glare, blur too wide for these frames, or frames not along axis 0"
        found["correlation"] = _LASTING.format(place, causes)
    if drifts:
        found["drift"] = _LASTING.format("between frames", "a changing scene, or long lag")

    # The flats' offset is as unsure as the darks'. With one dark, what flickers may be the offset.
    swing, dark_swing = _swing(flats, flat, signal), _swing(darks, flat, darks.mean) if darks else 0
    jumps = flats.flicker[:, 1].var() if zeroed and not (darks or by_slope) else dark_swing
    zero_error = np.sqrt(jumps * (1 / n + 1 / base.frames)) / rise
    if darks and darks.flicker.any() and zero_error > 1e-3:
        found["offset"] = f"the dark level moves by {dark_swing**0.5:.2g} from frame to frame"
    by_chance = dark_swing + space.value / level.size
    flickers = flats.flicker.any() and swing > by_chance * fdtri(n - 1, 3 * base.frames, 0.999)

    # Uneven light checks the model, unless what is named above would explain a misfit.
    check = "" if by_slope else ". These frames cannot check that"
    if uneven and not (place or drifts):
        variance = noise - (darks.variance[flat] if darks else 0)
        misfit, error, bent = _fit_line(light, level, variance, noise, blur_area(lit) ** 0.5)
        # A spread of the pixels' own gains steepens the line, and does no harm.
        misfit = 0 if by_slope else misfit if smooth else min(misfit, 0)
        if bent or abs(misfit) > max(0.02, 3.5 * error):
            found["misfit"] = _MISFIT
        if smooth and not by_slope and error < 0.25:
            hint = max(misfit**2 - 4 * error**2, 0) * (error < 0.05)
            zero_error = np.sqrt(zero_error**2 + (hint if zeroed else misfit**2 + error**2))
            check = f". The uneven light checks that to ±{100 * error:.2g}% of the gain"
    if not darks:
        check += ". Pass a stack of darks to be sure" if zeroed else ". No dark was given: pass one"

    gain = space.value / own * time.value / rise
    return {
        "gain": float(gain),
        "gain_error": float(gain * np.linalg.norm([space.error, time.error, zero_error])),
        "gain_method": method + check,
        "variance_over_mean": float(single / rise),
        "neighbour_correlation": float(window[rings(window) == 1].mean() / own),
        "lag": float(1 - (lit.lags[0] - base.lags[0]) / single),
        "flicker": float(np.sqrt(swing - by_chance) / level.mean() if flickers else 0),
    }


def _light(signal: Floats, used: Flags) -> tuple[Floats, bool]:
    """Return the light on each used pixel as a standard score, and whether it varies smoothly.

    If it does, it is read from the diagonal neighbours, which do not share the pixel's quirks.
    """
    corners = [(-1, -1), (-1, 1), (1, -1), (1, 1)]
    total, count = (sum(np.roll(x, k, (0, 1)) for k in corners) for x in (signal * used, 1 * used))
    own = signal[used] - signal[used].mean()
    around = np.where(count, total / np.maximum(count, 1), signal[used].mean())[used]
    smooth = np.mean(around * own) > (0.1 + 3 / own.size**0.5) * own.var()
    light = around if smooth else own
    return (light - light.mean()) / (light.std() or 1), smooth


def _fit_line(
    x: Floats, signal: Floats, variance: Floats, noise: Floats, blur: float
) -> tuple[float, float, bool]:
    """Return how far the slope along `x` is from variance/mean, its error, and whether it bends.

    That share is also how far a wrong zero has moved the gain. Pixels with less `noise` weigh more,
    and `blur` multiplies the errors, since neighbours are not independent.
    """
    expected = np.maximum(noise.mean() + x * np.mean(x * noise), 0.3 * noise.mean())
    flat, tilt, bend = np.linalg.qr(np.vander(x, 3, True) / expected[:, None])[0].T / expected
    slope, ratio = tilt @ variance / (tilt @ signal), variance.mean() / signal.mean()
    rest = variance - slope * signal
    rest -= flat @ rest / flat.sum()
    tilt_error, bend_error = np.linalg.norm([tilt * rest, bend * rest], axis=1) * blur
    bent = abs(bend @ rest) > max(4.5 * bend_error, 0.01 * x.size**0.5)
    return slope / ratio - 1, tilt_error / abs(tilt @ signal * ratio), bent


def _swing(stack: Stack, used: Flags, signal: Floats) -> float:
    """Return the variance of the frames' mean levels."""
    noise = stack.noise @ used.astype(np.float32) / used.sum() * stack.sigma
    return np.var(noise + stack.flicker @ [signal[used].mean(), 1], ddof=1)

"""Faults that a cleaned stack of frames may still have. Each finding is a kind and a sentence."""

import numpy as np

from xraylib_nb._checks import Floats, Integers
from xraylib_nb.diagnostics.frame_stacks import Stack, groups
from xraylib_nb.stats.samples import Flags

Findings = dict[str, str]


def check_axis(frames: Floats) -> None:
    """Refuse a stack whose last axis has both the length and the steadiness of time."""
    n, rows, last = frames.shape
    if last >= 5 and (n == rows != last or (last < n and n * last < rows**2)):
        crop = frames[:: n // 64 + 1, :: rows // 64 + 1, :: last // 64 + 1].astype(float)
        first, final = (abs(crop - np.roll(crop, crop.shape[k] // 2, k)) for k in (0, 2))
        if np.sign(first - final).mean() > 0.01 + 8 / crop.size**0.5:
            raise ValueError(
                f"frames must lie along axis 0, but these, of shape {frames.shape}, change less "
                "along the last axis, 2. Pass np.moveaxis(frames, -1, 0), and the darks likewise"
            )


def usable_pixels(
    flats: Stack, signal: Floats, masked: Flags
) -> tuple[Flags, dict[str, int], Findings]:
    """Return the pixels that can be judged, how many others there are of each kind, and why."""
    alive = ~masked & ~flats.still
    at_most = signal + 5 * np.sqrt(flats.variance / len(flats.noise))
    unlit = at_most < 0.05 * np.quantile(signal[alive], 0.9)
    kind = np.select([masked, _saturated(flats, alive), ~alive | unlit], [1, 2, 3])
    counts = np.bincount(kind, minlength=4).tolist()
    found = {"saturation": f"left out {counts[2]:,} of the pixels, near a ceiling"}
    left_out = dict(zip(["masked", "saturated", "dead or unlit"], counts[1:], strict=True))
    return kind == 0, left_out, found if counts[2] else {}


def _sample(stack: Stack, pixels: Flags) -> Integers:
    """Return enough of the pixels to show the shape of their noise."""
    return np.flatnonzero(pixels)[:: pixels.sum() * len(stack.noise) // 2**19 + 1]


def _saturated(flats: Stack, alive: Flags) -> Flags:
    """Flag the pixels near a ceiling, shared or their own: one where their readings tie."""
    calm = _sample(flats, alive & (flats.worst <= max(1, np.median(flats.worst[alive]))))
    readings, mean, std = flats.readings[:, calm], flats.mean[calm], flats.variance[calm] ** 0.5
    levels, counts = np.unique(readings, return_counts=True)
    ceiling = levels[-1] - 4 * np.quantile(std, 0.9) if counts[-1] > 2 * counts[-2] + 5 else np.inf
    ties = np.sign(np.sum(readings == readings.max(0), 0) - np.sum(readings == readings.min(0), 0))
    for group in groups(mean):
        by_chance = 4.5 * np.linalg.norm(ties[group]) + group.size / 100
        if ties[group].sum() > by_chance and np.median(std[group]) > 2 * flats.step:
            ceiling = min(ceiling, mean[group].min() - 2 * std[group].max())
    return (flats.mean >= ceiling) | (flats.still & (flats.mean > np.median(mean + 4 * std)))


def in_readings(stack: Stack, used: Flags, name: str = "") -> Findings:
    """Name broken frames, outliers, and readings that wrap round."""
    found, count = {}, int(stack.outliers[used].sum())
    if stack.broken:
        found[f"{name}frames"] = f"left out {stack.broken}, counting from 0, as broken or repeated"
    if stack.worst[used].max(initial=0) > 2.5 or count > 10 + 3e-4 * stack.noise.size:
        found[f"{name}outliers"] = (
            f"left out {count:,} of the readings as stray hits or fill values; small ones remain"
        )
    # A pixel that wraps reads at both ends of a power of two, and unlike a fill value it varies.
    sample = np.sort(stack.readings[:, _sample(stack, used | stack.noisy)].astype(float), axis=0)
    span = 2 ** np.ceil(np.log2(np.maximum(sample[-1] - sample[0], 256)))
    leaps = np.diff(sample, axis=0).max(axis=0) > np.maximum(0.75 * span, span - 8 * stack.sigma)
    leaps &= np.minimum(abs(sample[0]), abs(sample[0] + span / 2)) < 2 * stack.sigma
    varied = all(np.unique(sample[end, leaps]).size > 2 for end in (0, -1))
    # A long tail runs on past the power of two. Fill values may lie past it too, but are all alike.
    if varied and np.unique(sample[-1, sample[-1] > np.median(span[leaps])]).size < 3:
        found["overflow"] = f"readings wrap round at {span[leaps].max():,.0f}, so no figure holds"
    return found


def in_shape(stack: Stack, used: Flags, signal: Floats | None, spread: float = 1) -> Findings:
    """Name noise whose shape no mixture of photons and normal noise could have.

    Each cumulant of photons' noise is about the last times one photon's signal. Darks have no
    `signal`. With blur and lag, it takes `spread` readings to measure as much as one without.
    """
    pixels = _sample(stack, used)
    noise = stack.noise[:, pixels]
    if pixels.size < 20 or len(noise) < 4 or not noise.any():
        return {}
    k2, k3, k4 = _cumulants(noise - noise.mean(axis=1, keepdims=True))
    photon = k3.mean() / k2.mean()  # its signal, going by the skew

    def positive(values: Floats) -> bool:
        return values.mean() > 4.5 * values.std() * (spread / values.size) ** 0.5

    levels, counts = np.unique(stack.readings[:, pixels][noise != 0], return_counts=True)
    if levels.size > 5 and counts[0] > 2 * min(counts[1], counts[1] ** 2 / counts[2]) + 10:
        # Readings with no photon pile up too. But then no read noise trails away from the pile, a
        # pixel z sigmas above it has at most a share exp(-z²) in it, and the cumulants from there
        # grow at least geometrically.
        k1, step = (stack.mean[pixels] - levels[0]) / stack.sigma, stack.step / stack.sigma
        if (
            (signal is None and k2.mean() > 2 * step**2)
            or _trails_away(levels, counts, photon * stack.sigma, stack.step)
            or counts[0] / noise.size > 1.2 * np.exp(-(k1**2) / (k2 + 1e-100)).mean() + 3e-4
            or positive(0.98 * k2.mean() / k1.mean() * k2 - k3)
            or positive(0.95 * photon * k3 - k4)
        ):
            return {
                "dark " * (signal is None) + "clipping": f"readings pile up at {levels[0]:g}, as "
                "at a floor or a fill value, which may spoil the gain"
            }
    if signal is None:
        return {}
    largest = max(photon, k2.mean() / signal[pixels].mean() * stack.sigma)  # or going by the gain
    unequal = 3 * np.var((power := noise.var(axis=1)) / power.mean())  # frames add this kurtosis
    if positive(k4 - 2 * largest**2 * k2 - (0.05 + unequal) * k2**2):
        return {"outliers": "the tails are heavy, as from small hits, which raise the gain"}
    if positive(-k3 - 0.02 * k2**1.5):
        return {"saturation": "the noise is skewed as by a ceiling, which spoils the gain"}
    return {}


def _trails_away(levels: Floats, counts: Integers, photon: float, step: float) -> bool:
    """Say whether readings thin out just above the lowest, as half of the read noise would."""
    if photon <= 2.5 * step:
        return False
    width = step * max(photon // (5 * step), 1) if step else photon / 5
    edges = levels[0] + (step / 2 + width * np.arange(3))
    near, beyond = np.diff(counts.cumsum()[np.searchsorted(levels[1:], edges, "right")])
    return max(beyond + 4 * beyond**0.5, counts[0] / 20) < near < counts[0]


def _cumulants(noise: Floats) -> tuple[Floats, Floats, Floats]:
    """Return Fisher's unbiased k₂, k₃ and k₄ of each column, whose mean is 0."""
    n, squares = len(noise), noise * noise
    m2, m3, m4 = (n / (n - 1) * np.mean(squares * x, 0, float) for x in (1, noise, squares))
    k4 = ((n + 1) * n * m4 - 3 * (n - 1) ** 2 * m2**2) / (n - 2) / (n - 3)
    return m2, m3 * n / (n - 2), k4

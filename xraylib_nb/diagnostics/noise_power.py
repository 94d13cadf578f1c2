"""How noise is shared between pixels and between frames."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from xraylib_nb._checks import Floats, positive, scalar
from xraylib_nb._results import Result
from xraylib_nb.diagnostics.frame_stacks import clean
from xraylib_nb.stats.frames import read_frames
from xraylib_nb.stats.samples import Flags

SPARSEST = 20  # pixels for each pair; an offset with fewer pairs counts as partly uncorrelated


class NoisePowerSpectrum(Result):
    """The noise of a detector at each spatial frequency, in reading² mm².

    Attributes
    ----------
    power
        Has a frame's shape, in the order of `np.fft.fft2`. `power.mean() / pixel_mm**2` is a
        pixel's variance. Zero frequency cannot be told from flicker, so do not rely on it.
    frequency_per_mm, radial_power
        The mean of `power` over rings, from the lowest frequency up to half a cycle a pixel.
    """

    power: Floats
    frequency_per_mm: Floats
    radial_power: Floats


def noise_power_spectrum(frames: ArrayLike, pixel_mm: float = 1.0) -> NoisePowerSpectrum:
    """Measure the noise power spectrum from 2 or more `frames` of one scene, along axis 0.

    The scene, flicker, broken frames, outliers and bad pixels are left out, as in
    `check_flat_frames`. White noise has the power `variance * pixel_mm**2` everywhere.

    Returns
    -------
    NoisePowerSpectrum
        The 2-D `power`, and its average `radial_power` at each `frequency_per_mm`.

    Examples
    --------
    >>> import numpy as np
    >>> import xraylib_nb as xnb
    >>> frames = np.random.default_rng(0).poisson(400, size=(20, 64, 64))
    >>> print(f"{xnb.noise_power_spectrum(frames, pixel_mm=0.1).power.mean():.1f}")
    4.0
    """
    pixel_mm = scalar("pixel_mm", pixel_mm, positive)
    values, mask = read_frames("frames", frames)
    if values.ndim != 3 or min(values.shape) < 2:
        raise ValueError(f"frames must be 2 or more images along axis 0; got shape {values.shape}")
    readings, shape, used = values.reshape(len(values), -1), values.shape[1:], ~mask.any(axis=0)
    varies = used.ravel() & (readings != readings[0]).any(axis=0)
    if not varies.any():
        raise ValueError("frames must have unmasked pixels that vary; got none")
    stack = clean(readings, np.flatnonzero(varies), np.zeros(varies.size), None)
    # With few frames or few photons, a pixel that never changes need not be dead.
    dead = stack.still & ((stack.step / stack.sigma / 2) ** (len(values) - 1) < 1e-3)
    used &= ~(stack.noisy | dead).reshape(shape)
    summed, _ = covariance((frame.reshape(shape) * used for frame in stack.noise), used, shape)
    scale = (stack.sigma * pixel_mm) ** 2 / (len(stack.noise) - 1)
    power = np.maximum(np.fft.fft2(summed).real * scale, 0)
    rings = min(shape)
    ring = np.rint(rings * np.hypot(*np.ix_(*map(np.fft.fftfreq, shape)))).astype(int).ravel()
    radial = (np.bincount(ring, power.ravel()) / np.bincount(ring))[1 : rings // 2 + 1]
    return NoisePowerSpectrum(power, np.arange(1, rings // 2 + 1) / (rings * pixel_mm), radial)


def covariance(images: Iterable[Floats], used: Flags, size: Sequence[int]) -> tuple[Floats, Floats]:
    """Return the mean product of used pixels at each offset, summed over images, and the pairs."""
    from scipy import fft

    pairs = fft.irfft2(abs(fft.rfft2(used.astype(np.float32), size)) ** 2, size)
    pairs = np.maximum(pairs, pairs.max() / SPARSEST, dtype=float)
    power = sum(abs(fft.rfft2(image, size)) ** 2 for image in images)
    return fft.irfft2(power, size) / pairs, pairs

"""The gain of a detector, and the noise of every pixel, from a stack of flat frames."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from xraylib_nb._checks import Floats, probability, scalar
from xraylib_nb._results import Result
from xraylib_nb.diagnostics import frame_faults
from xraylib_nb.diagnostics.frame_gain import measure_gain
from xraylib_nb.diagnostics.frame_stacks import Stack, blocks, clean
from xraylib_nb.diagnostics.rounded_readings import shape_pvalue, undo_rounding
from xraylib_nb.stats.frames import read_frames
from xraylib_nb.stats.samples import Flags

Image: TypeAlias = np.ma.MaskedArray[Any, np.dtype[np.float64]]


class FlatFrameReport(Result):
    """What `check_flat_frames` found. Print it for a summary.

    Attributes
    ----------
    gain, gain_error, gain_method
        Variance per unit of signal in a sum over many pixels and frames, its standard error with
        room for faint blur or lag, and how it was found and what that assumes. `mean / gain`
        counts noise-equivalent photons.
    variance_over_mean
        The same for one reading of one pixel. Blur and lag make it less than the gain.
    neighbour_correlation, lag
        The correlation of the x-ray noise in pixels that share a side, and in successive frames.
    flicker
        The relative standard deviation of the common brightness, or 0 if none is detectable.
        Without a stack of darks, jumps in the offset count as flicker.
    findings
        A sentence for each kind of fault that was found. Clean frames have none.
    mean, variance, pvalue
        Images of the signal above the dark level, of its variance less flicker (and less the
        dark variance, if known), and of the normality test. Pixels left out are masked.
    rejected_share, expected_share, too_many_rejected
        The share of the pixels rejected at `level`, that of normal noise, and whether the
        difference is more than chance.
    too_coarse
        Whether a typical σ is under half a step of the readings, which blinds the test.
    frames, left_out
        How many frames were used, and how many pixels were masked, saturated, and dead or unlit.
    noisy
        How many of the tested pixels have an outlier, or are far noisier or brighter than the rest.
    """

    frames: int
    level: float
    mean: Image
    variance: Image
    pvalue: Image
    gain: float
    gain_error: float
    gain_method: str
    variance_over_mean: float
    neighbour_correlation: float
    lag: float
    flicker: float
    findings: dict[str, str]
    rejected_share: float
    expected_share: float
    too_many_rejected: bool
    too_coarse: bool
    left_out: dict[str, int]
    noisy: int

    def __repr__(self) -> str:
        left_out = ", ".join(f"{count:,} {why}" for why, count in self.left_out.items() if count)
        if self.too_many_rejected:
            verdict = "That is more than chance: the noise is detectably non-normal."
        elif self.too_coarse:
            verdict = "But the noise is under half a step of the readings, too little for a shape."
        else:
            verdict = f"No departure shows, but {self.frames:,} frames cannot vouch for far tails."
        table = {
            "gain": f"{self.gain:#.4g} ± {self.gain_error:.2g}",
            "one pixel's var/mean": f"{self.variance_over_mean:#.4g}",
            "neighbour correlation": f"{self.neighbour_correlation:z.3f}",
            "lag": f"{self.lag:z.3f}",
            "flicker, removed": f"{100 * self.flicker:.2g}%" if self.flicker else "none seen",
        }
        return "\n".join([
            f"{self.frames:,} flat frames of {self.mean.size:,} pixels; "
            f"left out: {left_out or 'none'}"
            + (f"; noisy, hot or hit: {self.noisy:,}.\n" if self.noisy else ".\n"),
            *(f"{name}  {value:>{34 - len(name)}}" for name, value in table.items()),
            f"\nThe gain allows for blur over a few pixels and lag over a few frames, but not for "
            f"glare. It is from {self.gain_method}.",
            f"Rejected at level {self.level:g}: {self.rejected_share:.2%} of pixels, against "
            f"{self.expected_share:.2%} for normal noise. {verdict}",
            "\nFindings" + ("" if self.findings else ": none."),
            *(f"- {kind.capitalize()}: {text}." for kind, text in self.findings.items()),
        ])  # fmt: skip


def check_flat_frames(
    frames: ArrayLike, dark: ArrayLike | None = None, *, level: float = 0.01
) -> FlatFrameReport:
    """Measure the gain of a detector, and test the noise of each pixel for normality.

    A pixel that reads g per photon has variance g × mean. Blur and lag move some of that variance
    into the covariance with nearby pixels and frames, so the gain sums those too. Flicker is
    removed, and broken frames, outliers and bad pixels are left out. Whatever else departs from
    this model is named in the findings.

    Parameters
    ----------
    frames
        At least 5 frames of the same scene, along axis 0, of any numeric type.
    dark
        What the pixels read with the beam off: a number, a frame or, best, a stack of frames.
        Pass it here and do not subtract it yourself, since unsigned integers wrap round.
    level
        The level of each pixel's test.

    Returns
    -------
    FlatFrameReport
        The `gain` with its `gain_error` and `gain_method`; `variance_over_mean`,
        `neighbour_correlation`, `lag` and `flicker`; the `findings`; the images `mean`, `variance`
        and `pvalue`; `rejected_share`, `expected_share`, `too_many_rejected` and `too_coarse` at
        this `level`; and the counts `frames`, `left_out` and `noisy`.

    Examples
    --------
    >>> import numpy as np
    >>> import xraylib_nb as xnb
    >>> frames = 100 + 4 * np.random.default_rng(0).poisson(5000, size=(20, 64, 64))
    >>> report = xnb.check_flat_frames(frames, dark=100)
    >>> print(f"{report.gain:.1f}", report.findings)
    4.0 {}
    """
    level = scalar("level", level, probability)
    flats, darks, zero, masked = _read(frames, 0 if dark is None else dark)
    signal, variance = flats.mean - zero, flats.variance - (darks.variance if darks else 0)
    tested, left_out, findings = frame_faults.usable_pixels(flats, signal, masked.ravel())
    used = tested & ~flats.noisy & ~(darks.noisy if darks else np.False_)
    findings |= frame_faults.in_readings(flats, used)
    findings |= frame_faults.in_readings(darks, used, "dark ") if darks else {}
    fields: dict[str, Any] = {}
    if used.sum() > 1 and signal[used].mean() > 0:
        grid = used.reshape(-1, masked.shape[-1])
        fields = measure_gain(flats, darks, signal, grid, dark is not None, findings)
        spread = max(fields["gain"] / fields["variance_over_mean"], 1) if fields else 1
        findings = frame_faults.in_shape(flats, used, signal, spread) | findings
        findings |= frame_faults.in_shape(darks, used, None) if darks else {}
    if "overflow" in findings:  # which mimics every other fault
        findings = {"overflow": findings["overflow"]}
    if not fields:
        causes = "".join(f"{kind.capitalize()}: {text}. " for kind, text in findings.items())
        raise ValueError(
            "frames must have at least 2 usable pixels that are noisier and brighter than dark; "
            f"left out: {left_out}. {causes}Is the beam on, and do the darks' settings match? "
            "For a single pixel, use check_normality"
        )

    pvalue, expected, at_most = _test_pixels(flats, tested, signal, level)
    rejected = np.count_nonzero(pvalue < level)
    for name, image in {"mean": signal, "variance": variance, "pvalue": pvalue}.items():
        fields[name] = np.ma.array(image, mask=~tested).reshape(masked.shape)
    return FlatFrameReport(
        frames=len(flats.noise),
        level=level,
        **fields,
        findings=findings,
        rejected_share=float(rejected / tested.sum()),
        expected_share=expected,
        too_many_rejected=bool(bdtrc(rejected - 1, tested.sum(), at_most) < 1e-3),
        too_coarse=bool(np.median(flats.variance[used]) < flats.step**2 / 4),
        left_out=left_out,
        noisy=int(np.count_nonzero(tested & (~used | (flats.outliers > 0)))),
    )


def _read(frames: ArrayLike, dark: ArrayLike) -> tuple[Stack, Stack | None, Floats, Flags]:
    """Return the cleaned flats, the darks if they are a stack, the dark level and the mask."""
    values, mask = read_frames("frames", frames)
    if values.ndim < 2 or len(values) < 5 or not values.size:
        raise ValueError(
            f"frames must hold at least 5 frames along axis 0; got shape {values.shape}"
        )
    if values.ndim == 3:
        frame_faults.check_axis(values)
    shape, readings = values.shape[1:], values.reshape(len(values), -1)
    values, dark_mask = read_frames("dark", dark)
    if (values.ndim and shape not in (values.shape, values.shape[1:])) or not values.size:
        raise ValueError(
            f"dark must be a number, a frame of shape {shape} or a stack of such frames along "
            f"axis 0; got shape {values.shape}"
        )
    values = np.broadcast_to(values, values.shape or shape).reshape(-1, readings.shape[1])
    masked = np.zeros(shape, bool) | mask.any(axis=0)
    masked |= dark_mask.any(axis=tuple(range(dark_mask.ndim - len(shape))))
    pixels = np.flatnonzero(~masked.ravel() & (readings != readings[0]).any(axis=0))
    if pixels.size < 2:
        raise ValueError(
            f"frames must have at least 2 unmasked pixels that vary; got {pixels.size}. Is the "
            "beam on, and the detector below saturation? For a single pixel, use check_normality"
        )
    a, b, c = (values[len(values) * k // 4].astype(float) for k in (1, 2, 3))
    zero = np.clip(a, np.minimum(b, c), np.maximum(b, c))  # their median: enough to sort by signal
    flats = clean(readings, pixels, zero, None)
    if len(flats.noise) < 4 or flats.still[pixels].all():
        raise ValueError(
            "frames must have noise in at least 4 frames; these differ only in brightness, or too "
            f"many are broken or repeated: {flats.broken}"
        )
    if len(values) == 1:
        return flats, None, zero, masked
    darks = clean(values, pixels, 0 * zero, flats)
    return flats, darks, darks.mean, masked


def _test_pixels(
    flats: Stack, pixels: Flags, signal: Floats, level: float
) -> tuple[Floats, float, float]:
    """Return the p-values, the share that normal noise has below `level`, and a bound on it."""
    n, step, pvalue = len(flats.noise), flats.step, np.ones(signal.size)
    std = np.sqrt(flats.variance[pixels])
    coarse = np.quantile(std, 0.1) < step * n**0.25
    dither = step * (np.arange(n) * 0.618034 % 1)  # spreads the ties of fine readings

    def test(rows: Floats) -> Floats:
        varies, p = (rows != rows[:, :1]).any(axis=1), np.ones(len(rows))
        if varies.any():
            p[varies] = shape_pvalue(undo_rounding(rows[varies])[0] if coarse else rows[varies])
        return p

    for part in blocks(n, signal.size):
        flicker = np.column_stack([signal[part], np.ones_like(signal[part])]) @ flats.flicker.T
        flicker = np.round(flicker / step) * step if coarse else flicker + dither
        pvalue[part][pixels[part]] = test((flats.readings[:, part].T - flicker)[pixels[part]])
    if not coarse:
        return pvalue, level, min(1.15 * level, 1)
    rng, count = np.random.default_rng(0), int(np.clip(2**21 // n, 200, 20_000))
    centre = rng.choice(flats.mean[pixels] - flats.readings[0][pixels], count) / step
    spread = np.sqrt(np.maximum(rng.choice(std / step, count) ** 2 - 1 / 12, 0.1))
    expected = float(np.mean(test(np.round(rng.normal(centre, spread, (n, count))).T) < level))
    # The margins cover the simulation's error, and that of the test's own p-values.
    return pvalue, expected, min(1.15 * min(level, expected + 3 * np.sqrt(level / count)), 1)

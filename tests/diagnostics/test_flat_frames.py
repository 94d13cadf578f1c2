import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal, stats

import xraylib_nb as xnb

SHAPE = (20, 40, 50)
WEDGE = np.linspace(2000, 8000, 50)


@pytest.fixture
def rng():
    return np.random.default_rng(9)


def camera(rng, photons=5000, shape=SHAPE, offset=1000, read_noise=20):
    """Frames with a gain of 3, as unsigned 16-bit integers."""
    readings = 3 * rng.poisson(photons, shape) + rng.normal(offset, read_noise, shape)
    return readings.round().astype(np.uint16)


def test_images_agree_with_numpy_and_scipy(rng):
    frames = rng.normal(500, 10, (12, 5, 7))
    report = xnb.check_flat_frames(frames, dark=100, level=0.2)
    pvalue = stats.shapiro(frames, axis=0).pvalue
    np.testing.assert_allclose(report.mean, frames.mean(axis=0) - 100)
    np.testing.assert_allclose(report.variance, frames.var(axis=0, ddof=1))
    np.testing.assert_allclose(report.pvalue, pvalue, rtol=1e-4)
    assert (report.rejected_share, report.expected_share) == (np.mean(pvalue < 0.2), 0.2)


def test_a_dark_stack_removes_offset_and_read_noise(rng):
    darks, frames = camera(rng, 0), camera(rng, 30)
    assert (frames < darks).any()
    report = xnb.check_flat_frames(frames, darks)
    assert report.gain == pytest.approx(3, abs=3 * report.gain_error)
    assert report.gain_error < 0.1


@pytest.mark.parametrize("dark", [None, 1000, np.full(SHAPE[1:], 1000)])
def test_uneven_light_gives_the_gain_whatever_the_offset(rng, dark):
    report = xnb.check_flat_frames(camera(rng, WEDGE, read_noise=100), dark)
    assert report.gain == pytest.approx(3, abs=3 * report.gain_error)
    assert report.gain_error < 0.12
    assert "slope" in str(report)


def test_faint_blur_in_uneven_light_needs_no_dark(rng):
    for _ in range(3):
        counts = 1.0 * rng.poisson(np.linspace(500, 1500, 64), (20, 64, 64))
        report = xnb.check_flat_frames(200 + 4 * ndimage.gaussian_filter(counts, (0, 0.35, 0.35)))
        assert is_right(report, 4)
        assert not report.findings


def test_a_spread_of_pixel_gains_does_not_double_the_gain(rng):
    frames = rng.normal(3, 0.15, SHAPE[1:]) * rng.poisson(5000, SHAPE)
    report = xnb.check_flat_frames(frames)
    assert report.gain == pytest.approx(3, rel=0.03)
    assert not report.too_many_rejected


@pytest.mark.parametrize("light", [5000, WEDGE])
def test_gain_error_is_once_to_twice_the_scatter_of_the_gain(rng, light):
    stacks = rng.normal(light, np.sqrt(light), (150, 10, 6, 50))
    reports = [xnb.check_flat_frames(frames) for frames in stacks]
    gains, errors = np.array([(report.gain, report.gain_error) for report in reports]).T
    # The error leaves room for faint blur and lag, which these frames do not have.
    assert 1 < np.median(errors) / np.std(gains - 1) < 2
    assert np.sum(abs(gains - 1) > 3 * errors) <= 2
    assert sum(bool(report.findings) for report in reports) <= 2
    assert sum(report.too_many_rejected or report.flicker > 0 for report in reports) <= 2


@pytest.mark.parametrize(("light", "dark"), [(5000, 8000), (WEDGE, 8000), (WEDGE, None)])
def test_flicker_is_measured_and_removed(rng, light, dark):
    brightness = 1 + 0.1 * rng.exponential(size=(20, 1, 1))
    report = xnb.check_flat_frames(camera(rng, light * brightness, offset=8000), dark)
    assert report.gain == pytest.approx(3, rel=0.07)
    assert not report.too_many_rejected
    if dark:
        assert report.flicker == pytest.approx(brightness.std(ddof=1) / brightness.mean(), rel=0.02)


def test_removing_flicker_from_few_pixels_keeps_their_own_noise(rng):
    frames = rng.poisson(1e4 * rng.normal(1, 0.05, (4000, 1)), (4000, 3))
    assert xnb.check_flat_frames(frames).gain == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("std", [0.7, 3, 300])
@pytest.mark.parametrize("flicker", [0, 2e-4])
def test_rounded_normal_noise_is_rejected_as_often_as_expected(rng, std, flicker):
    level = (1e4 + rng.random(10_000)) * rng.normal(1, flicker, (20, 1))
    report = xnb.check_flat_frames(rng.normal(level, std).round(), level=0.05)
    assert report.rejected_share == pytest.approx(report.expected_share, abs=0.008)
    assert not report.too_many_rejected


def test_skewed_noise_and_coarse_readings_are_reported(rng):
    assert "detectably" in str(xnb.check_flat_frames(rng.poisson(3, (50, 2000))))
    assert "half a step" in str(xnb.check_flat_frames(rng.normal(9, 0.3, SHAPE).round()))


def test_bad_pixels_are_counted_and_do_not_move_the_gain(rng):
    frames, darks = np.ma.array(camera(rng)), np.ma.array(camera(rng, 0))
    frames[:, 0, :3] = 0
    frames[:, 1, :4] = camera(rng, 0, (20, 4))
    frames[:, 2, :5] = 65535
    frames[7, 3, :6] = 40_000
    frames[4, 4, :2] = darks[0, 5, 0] = np.ma.masked
    report = xnb.check_flat_frames(frames, darks)
    assert report.left_out == {"masked": 3, "saturated": 5, "dead or unlit": 7}
    assert (report.noisy, report.flicker) == (6, 0)
    assert report.pvalue.mask.sum() == 15
    assert report.gain == pytest.approx(3, rel=0.025)


def test_pixels_near_a_ceiling_are_left_out(rng):
    frames = np.minimum(camera(rng, WEDGE), 16383)
    report = xnb.check_flat_frames(frames, camera(rng, 0))
    assert report.mean.mask[(frames == 16383).any(axis=0)].all()
    assert not report.mean.mask[:, WEDGE < 4500].any()
    assert report.gain == pytest.approx(3, rel=0.03)
    assert not report.too_many_rejected


@settings(max_examples=8, deadline=None)
@given(
    st.integers(0, 10**6), st.sampled_from([np.uint16, np.float32, np.longdouble, np.int64, list])
)
def test_the_type_of_the_readings_does_not_matter(seed, kind):
    frames = camera(np.random.default_rng(seed), shape=(8, 30))
    held = list(frames) if kind is list else frames.astype(kind)
    report, clean = xnb.check_flat_frames(held, 1000), xnb.check_flat_frames(frames - 1000.0)
    assert report.gain == pytest.approx(clean.gain, rel=1e-12)
    np.testing.assert_allclose(report.pvalue, clean.pvalue, rtol=1e-8)
    np.testing.assert_array_equal(held, frames)


def test_a_large_stack_is_never_copied_as_floats(rng):
    frames = rng.integers(1000, 9000, (100, 200, 200), dtype=np.uint16)
    tracemalloc.start()
    xnb.check_flat_frames(frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * frames.size


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"frames": x[:4]}, "at least 5 frames"),
        (lambda x: {"frames": x[:, 0, 0]}, "axis 0"),
        (lambda x: {"frames": x[:, 0, :1]}, "check_normality"),
        (lambda x: {"frames": np.where(x == x.max(), np.nan, x)}, "masked_invalid"),
        (lambda x: {"frames": np.ones_like(x)}, "vary"),
        (lambda x: {"frames": np.minimum(x, 16_000)}, "saturated"),
        (lambda x: {"frames": x, "dark": 30_000}, "brighter than dark"),
        (lambda x: {"frames": x, "dark": x[0].T}, r"dark must be .* \(40, 50\)"),
        (lambda x: {"frames": x, "level": 5}, "level"),
    ],
)
def test_bad_input(rng, change, message):
    with pytest.raises(ValueError, match=message):
        xnb.check_flat_frames(**change(camera(rng)))


def planted(rng, faults, shape=(20, 48, 48), photons=1000, dtype=np.int64):
    """Flats and darks with a gain of 4, in uneven light, with the named faults."""
    n = shape[0]
    light = photons * np.linspace(0.5, 1.5, shape[2]) * np.ones((n + 1, *shape[1:]))
    if "flicker" in faults:
        light *= rng.normal(1, 0.05, (n + 1, 1, 1))
    if "hot pixel" in faults:
        light[:, 3, 4] *= 1000
    counts = 1.0 * rng.poisson(light)
    if "blur" in faults:
        counts = ndimage.gaussian_filter(counts, (0, 0.8, 0.8))
    counts = 0.9 * counts[1:] + 0.1 * counts[:-1] if "lag" in faults else counts[1:]
    both = rng.normal(500, 3, (2, *shape))
    if "offset" in faults:
        both += rng.normal(0, 0.04 * photons, (2, n, 1, 1))
    if "row noise" in faults:
        both += rng.normal(0, 2 * photons**0.5, (2, n, shape[1], 1))
    flats, darks = both
    flats += 4 * counts
    if "ceiling" in faults:
        np.minimum(flats, 500 + 5 * photons, out=flats)
    if "own ceilings" in faults:
        np.minimum(flats, rng.normal(500 + 5 * photons, 0.1 * photons, shape[1:]), out=flats)
    if "hits" in faults:
        flats += 12 * photons * (rng.random(shape) < 0.002)
    if "dark hits" in faults:
        darks += 10 * photons * (rng.random(shape) < 0.001)
    if "fill values" in faults:
        flats[rng.random(shape) < 0.001] = -1
        darks[1, 1, 1] = 2**32 - 1
    if "half a frame" in faults:
        flats[2, : shape[1] // 2] = 0
    if "filled frame" in faults:
        flats[1, : shape[1] // 8] = 2**32 - 1
    if "repeat" in faults:
        flats[5] = flats[4]
    return flats.round().astype(dtype), darks.round().astype(dtype)


NAMED = {
    "flicker": None,
    "hot pixel": None,
    "blur": None,
    "lag": None,
    "offset": "offset",
    "row noise": "correlation",
    "ceiling": "saturation",
    "own ceilings": "saturation",
    "hits": "outliers",
    "dark hits": "dark outliers",
    "fill values": "dark outliers",
    "half a frame": "frames",
    "filled frame": "frames",
    "repeat": "frames",
}


def is_right(report, gain):
    return abs(report.gain - gain) < max(0.02 * gain, 3 * report.gain_error) < 0.5 * gain


@pytest.mark.parametrize("fault", NAMED)
def test_each_fault_is_allowed_for_and_named(rng, fault):
    report = xnb.check_flat_frames(*planted(rng, [fault]))
    assert is_right(report, 4)
    assert NAMED[fault] in report.findings if NAMED[fault] else not report.findings
    text = str(report).encode("cp1252").decode("cp1252")
    assert all(len(line) <= 40 for line in text.splitlines() if "  " in line)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sets(st.sampled_from(list(NAMED)), max_size=2),
    st.sampled_from([(10, 64, 64), (20, 40, 56), (60, 32, 32)]),
    st.sampled_from([300, 5000]),
    st.sampled_from(["int64", "float32", ">f8"]),
)
def test_the_gain_is_right_or_the_cause_is_named(seed, faults, shape, photons, dtype):
    stacks = planted(np.random.default_rng(seed), faults, shape, photons, dtype)
    report = xnb.check_flat_frames(*stacks)
    assert is_right(report, 4) or ("row noise" in faults and "correlation" in report.findings)
    assert faults or not report.findings


@pytest.mark.parametrize(("blur", "lag"), [(0.003, 0), (0, 0.01)])
def test_the_error_covers_blur_and_lag_too_faint_to_be_summed(rng, blur, lag):
    kernel = [[[0, blur, 0], [blur, 1 - 4 * blur, blur], [0, blur, 0]]]
    right = 0
    for _ in range(60):
        counts = ndimage.convolve(rng.normal(1000, 1000**0.5, (21, 64, 64)), kernel)
        right += is_right(xnb.check_flat_frames((1 - lag) * counts[1:] + lag * counts[:-1]), 1)
    assert right >= 56


@pytest.mark.parametrize("axis", [1, 2])
def test_noise_shared_by_a_line_is_named_and_blur_is_still_summed(rng, axis):
    frames = ndimage.gaussian_filter(1.0 * rng.poisson(1000, (20, 96, 96)), (0, 0.6, 0.6))
    frames += np.expand_dims(rng.normal(0, 8, (20, 96)), axis)
    report = xnb.check_flat_frames(frames)
    assert ["columns", "rows"][axis - 1] in report.findings["correlation"]
    assert report.gain == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("distance", "axis"), [(4, 2), (6, 1), (6, 0)])
def test_crosstalk_to_one_distant_pixel_or_frame_is_summed(rng, distance, axis):
    counts = rng.poisson(1000, (20, 128, 128))
    report = xnb.check_flat_frames(0.9 * counts + 0.1 * np.roll(counts, distance, axis), dark=0)
    assert is_right(report, 1)


def test_the_error_shows_that_masked_rows_hide_the_blur(rng):
    frames = np.ma.array(ndimage.gaussian_filter(1.0 * rng.poisson(1000, SHAPE), (0, 0.7, 0.7)))
    frames[:, ::2] = np.ma.masked
    report = xnb.check_flat_frames(frames, dark=0)
    assert report.gain == pytest.approx(1, abs=3 * report.gain_error)


def test_a_long_tail_of_pulse_heights_is_not_overflow(rng):
    for _ in range(4):
        frames, darks = rng.normal(100, 3, (2, 20, 64, 64))
        frames += rng.gamma(rng.poisson(0.5, frames.shape), 50)
        assert not xnb.check_flat_frames(frames.round(), darks.round()).findings


def test_drift_is_named_and_lag_is_still_summed(rng):
    scene = 1000 + np.linspace(-16, 16, 21)[:, None, None] * rng.normal(size=(96, 96))
    counts = rng.poisson(scene)
    report = xnb.check_flat_frames(0.9 * counts[1:] + 0.1 * counts[:-1])
    assert list(report.findings) == ["drift"]
    assert report.gain == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("photons", "sigmas"), [(1000, 3), (1000, 4), (25, 4), (25, 5), (25, -4)])
def test_hits_too_small_to_leave_out_are_named(rng, photons, sigmas):
    hits = round(sigmas * photons**0.5) * (rng.random((20, 64, 64)) < 0.005)
    report = xnb.check_flat_frames(rng.poisson(photons, hits.shape) + hits, dark=0)
    assert "outliers" in report.findings


@pytest.mark.parametrize("photons", [0.02, 0.1, 0.5, 2, 5])
def test_an_integrator_may_see_no_photon(rng, photons):
    frames = rng.gamma(4.0 * rng.poisson(photons, (20, 64, 64)), 10)
    report = xnb.check_flat_frames(frames, dark=0)
    assert is_right(report, 50)  # <E²>/<E> of one photon's gamma law
    assert not report.findings


@pytest.mark.parametrize(("photons", "read_noise"), [(3, 4), (1, 8), (0.3, 1)])
def test_readings_cut_off_at_zero_are_named(rng, photons, read_noise):
    frames = 4 * rng.poisson(photons, (20, 64, 64)) + rng.normal(0, read_noise, (20, 64, 64))
    assert "clipping" in xnb.check_flat_frames(frames.clip(0).round(), dark=0).findings


def test_flicker_in_a_few_unequal_pixels(rng):
    light = np.array([500, 800, 1200, 1500]) * rng.normal(1, 0.05, (4000, 1))
    flats, darks = camera(rng, light, (4000, 4), read_noise=3), camera(rng, 0, (4000, 4), 1000, 3)
    report = xnb.check_flat_frames(flats, darks)
    assert is_right(report, 3)
    assert report.frames == 4000


@pytest.mark.parametrize(
    ("photons", "share"), [(5, 0.005), *((n, p) for n in (10, 20, 25, 40) for p in (0.001, 0.005))]
)
def test_fill_values_close_to_the_counts_are_named(rng, photons, share):
    frames = rng.poisson(photons, (20, 64, 64))
    frames[rng.random(frames.shape) < share] = -1
    assert "fill value" in "".join(xnb.check_flat_frames(frames, dark=0).findings.values())


def test_correlations_agree_with_the_filters(rng):
    counts = 1.0 * rng.poisson(2000, (31, 96, 96))
    for axis in 1, 2:
        counts = ndimage.convolve1d(counts, [0.25, 0.5, 0.25], axis, mode="wrap")
    report = xnb.check_flat_frames(2 * (0.8 * counts[1:] + 0.2 * counts[:-1]))
    assert is_right(report, 2)
    assert report.variance_over_mean == pytest.approx(2 * (3 / 8) ** 2 * 0.68, rel=0.02)
    assert report.neighbour_correlation == pytest.approx(2 / 3, abs=0.01)
    assert report.lag == pytest.approx(0.16 / 0.68, abs=0.015)


def test_what_spoils_the_gain_is_named(rng):
    counts = 1.0 * rng.poisson(4000, (20, 64, 64))
    glare = 0.7 * counts + 0.3 * ndimage.gaussian_filter(counts, (0, 5, 5))
    drift = counts + 10 * np.arange(20)[:, None, None] * rng.normal(size=(64, 64))
    cut = np.maximum(rng.normal(0, 20, (2, *SHAPE)), 0).round()
    for kind, stacks in {
        "correlation": [glare],
        "drift": [drift],
        "misfit": [camera(rng, WEDGE), camera(rng, 0, offset=4000)],
        "dark clipping": [cut[0] + 4 * rng.poisson(25, SHAPE), cut[1]],
    }.items():
        assert kind in xnb.check_flat_frames(*stacks).findings


@pytest.mark.parametrize("photons", [4000, WEDGE])
def test_overflow_is_named_and_nothing_else(rng, photons):
    frames = (16 * rng.poisson(photons, SHAPE)).astype(np.uint16)
    assert list(xnb.check_flat_frames(frames).findings) == ["overflow"]


@pytest.mark.parametrize("fill", [0, -1, 2**32 - 1])
def test_fill_values_do_not_hide_overflow(rng, fill):
    frames = 16 * rng.poisson(np.linspace(2000, 6000, 64), (20, 64, 64)) % 2**16
    frames[rng.random(frames.shape) < 0.001] = fill
    assert list(xnb.check_flat_frames(frames).findings) == ["overflow"]


def test_long_lag_is_named(rng):
    counts = signal.lfilter([0.2], [1, -0.8], rng.poisson(1000, (80, 64, 64)), axis=0)
    for frames in counts[40:60], counts[60:]:
        assert "drift" in xnb.check_flat_frames(frames).findings


@pytest.mark.parametrize(("ramp", "offset"), [(1.3, 1500), (1.3, 450), (1.7, 200)])
def test_the_error_covers_a_missing_dark_in_gently_uneven_light(rng, ramp, offset):
    for _ in range(3):
        frames = camera(rng, np.linspace(900, 900 * ramp, 64), (20, 64, 64), offset, read_noise=3)
        report = xnb.check_flat_frames(frames)
        assert report.gain == pytest.approx(3, abs=3 * report.gain_error)
        assert report.gain_error < 1.5


@pytest.mark.parametrize("shift", [-750, 750])
def test_a_dark_that_is_wrong_by_a_twentieth_of_the_signal(rng, shift):
    for _ in range(3):
        flats, darks = camera(rng, WEDGE, (40, 64, 50)), camera(rng, 0, (5, 64, 50), 1000 + shift)
        report = xnb.check_flat_frames(flats, darks)
        assert "misfit" in report.findings
        assert is_right(report, 3)


def test_in_even_light_the_report_says_what_it_assumed(rng):
    frames = camera(rng)
    assert "cannot check that. No dark was given" in str(xnb.check_flat_frames(frames))
    assert "cannot check" in str(xnb.check_flat_frames(frames, camera(rng, 0)))
    assert "misfit" in xnb.check_flat_frames(frames + rng.uniform(0, 3000, SHAPE[1:])).findings


def test_one_bad_frame_among_five_costs_one_frame(rng):
    frames = camera(rng, WEDGE).astype(np.uint32)
    frames[4, :5] = 2**32 - 1
    for chosen in [0, 1, 2, 2, 3], [0, 1, 2, 3, 4]:
        assert xnb.check_flat_frames(frames[chosen], 1000).frames == 4


def test_hits_of_nearly_a_power_of_two_are_not_overflow(rng):
    frames = rng.poisson(25, SHAPE) + 480 * (rng.random(SHAPE) < 0.002)
    assert list(xnb.check_flat_frames(frames).findings) == ["outliers"]


@pytest.mark.parametrize(("photons", "n"), [(0.02, 20), (0.5, 5), (3, 40), (1e6, 5)])
def test_plain_counts_get_no_finding(rng, photons, n):
    report = xnb.check_flat_frames(rng.poisson(photons, (n, 64, 64)))
    assert is_right(report, 1)
    assert not report.findings


def test_offsets_that_differ_do_not_flatten_the_slope(rng):
    frames = 4 * rng.poisson(np.linspace(100, 500, 96), (20, 96, 96)) + rng.normal(
        900, 200, (96, 96)
    )
    assert is_right(xnb.check_flat_frames(frames), 4)


def test_frames_along_the_last_axis_are_refused(rng):
    frames = rng.poisson(rng.normal(2000, 40, (64, 64, 1)), (64, 64, 20))
    with pytest.raises(ValueError, match=r"axis 0.*last axis"):
        xnb.check_flat_frames(frames)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "std"), [(20, 0.3), (200, 0.3), (50, 0.1)])
def test_ties_that_differ_in_the_last_bit_are_ties(rng, dtype, n, std):
    a, b = (rng.normal(mean, std, (n, 30, 30)).round(1).astype(dtype) for mean in (20, 10))
    report = xnb.check_flat_frames(a - b)
    assert not report.too_many_rejected
    assert not report.findings

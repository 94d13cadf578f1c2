import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import xraylib_nb as xnb

N, N2Q = xnb.Detector.counting(), xnb.Detector.hybrid(thresholds_kev=[41])


def counts(time_s, **options):
    return xnb.bin_photons(N, time_s, np.ones(len(time_s)), **options)[:, 0]


@given(st.integers(0, 10**6), st.floats(0.05, 20), st.sampled_from([0, -500, 3e8]))
def test_unsorted_photons_agree_with_a_histogram(seed, width, offset):
    rng = np.random.default_rng(seed)
    times, energies = offset + rng.uniform(0, 50, 300), rng.uniform(20, 80, 300)
    before = times.copy()
    edges = width * np.arange(np.ptp(times) // width + 1)
    expected = [
        np.histogram(times - times.min(), edges, weights=weights)[0]
        for weights in (1.0 * (energies < 41), 1.0 * (energies >= 41), energies)
    ]
    data = xnb.bin_photons(N2Q, times, energies, bin_s=width)
    np.testing.assert_allclose(data.T, expected, atol=1e-9)
    np.testing.assert_array_equal(times, before)


def test_start_and_stop_keep_empty_bins_and_drop_what_lies_outside():
    times = [-1, 1.0, 1.5, 2.0, 4.2, 9]
    assert counts(times, bin_s=1, start_s=0, stop_s=4.5).tolist() == [0, 2, 1, 0]
    assert counts(times, bin_s=1, start_s=0, stop_s=5).tolist() == [0, 2, 1, 0, 1]


@pytest.mark.parametrize(
    ("offset", "dtype"), [(0, np.float64), (339469168.62, np.float64), (0, np.float32)]
)
@pytest.mark.parametrize("width", [0.1, 0.44104, 1 / 3])
def test_a_photon_on_an_edge_goes_in_the_later_bin(offset, dtype, width):
    times = (offset + width * np.arange(3001)).astype(dtype)
    assert counts(times, bin_s=width).tolist() == [1] * 3000
    assert counts(times, bin_s=3 * width).tolist() == [3] * 1000


@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(-2e-5, 2e-5))
def test_frames_stay_whole_when_the_clock_drifts_and_jitters(seed, per_bin, drift):
    rng = np.random.default_rng(seed)
    in_frame = rng.poisson(1, 600)
    in_frame[[0, -1]] = 2
    stamps = 3e8 + 0.44104 * (1 + drift) * np.arange(600) + rng.uniform(0, 1e-4, 600)
    times = rng.permutation(np.repeat(stamps, in_frame))
    expected = in_frame[: 600 // per_bin * per_bin].reshape(-1, per_bin).sum(axis=1)
    np.testing.assert_array_equal(counts(times, bin_s=per_bin * 0.44104), expected)
    for lead in (0, 0.2):
        part = counts(times, bin_s=0.44104, start_s=stamps[5] - lead, stop_s=stamps[9] - lead)
        np.testing.assert_array_equal(part, in_frame[5:9])


def test_frames_are_found_across_a_long_gap():
    frames = np.repeat(np.r_[0:100, 50_000:50_100], 2)
    times = np.round(frames * 0.4410389, 4)
    np.testing.assert_array_equal(counts(times, bin_s=0.44104), np.bincount(frames))


def test_aliasing_is_refused_only_where_it_matters():
    photons = xnb.m82_photons()
    for width in (0.1, 1):
        with pytest.raises(ValueError, match=r"alias.*0\.44104 s"):
            counts(photons.time_s, bin_s=width)
    assert len(counts(photons.time_s, bin_s=100)) == 9
    ticks = np.round(np.random.default_rng(0).uniform(0, 100, 3000), 3)
    assert len(counts(ticks, bin_s=1 / 3, start_s=0, stop_s=100)) == 300


CLOCKS = {
    "exact": lambda t: t,
    "rounded to 1 ms": lambda t: t.round(3),
    "rounded to 10 ms": lambda t: t.round(2),
    "cut to 1 ms": lambda t: 1.7e9 + np.floor(1e3 * t) / 1e3,
    "restarts late": lambda t: t + 0.021 * (t > 0.61),
    "restarts early": lambda t: t - 0.012 * (t > 0.61),
    "wanders": lambda t: t + 0.03 * np.sin(t / 20),
    "a stamp for each photon": lambda t: t + np.random.default_rng(0).uniform(0, 1e-5, t.size),
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(("frames", "rate"), [(3000, 0.3), (3000, 50), (200, 2), (40, 100)])
@pytest.mark.parametrize("options", [{}, {"frame_s": 1 / 30}])
def test_frames_are_never_aliased_whatever_the_clock(clock, frames, rate, options):
    in_frame = np.random.default_rng(frames).poisson(rate, frames)
    in_frame[[0, 18, 19, -1]] = 2
    times = CLOCKS[clock](np.repeat(np.arange(frames) / 30, in_frame))
    for per_bin in 1, 4:
        expected = in_frame.reshape(-1, per_bin).sum(axis=1)
        np.testing.assert_array_equal(counts(times, bin_s=per_bin / 30, **options), expected)
    for bin_s in 0.01, 0.05, 0.11:
        with pytest.raises(ValueError, match="alias"):
            counts(times, bin_s=bin_s, **options)


def assert_poisson_or_refused(times, bin_s, **options):
    try:
        found = counts(times, bin_s=bin_s, **options)
    except ValueError as error:
        if "alias" not in str(error):
            raise
    else:
        assert found.var() / found.mean() < 1.02 + 4 * np.sqrt(2 / min(found.size, 3000))


@example(700, 1.5, 1)
@example(900, 20, 1)
@example(880, 2, 1)
@example(960, 50, 1)
@example(1100, 50, 1)
@example(2500, 10, 2.5)
@given(st.floats(5, 3000), st.floats(0.5, 100), st.sampled_from([1, 2, 1.003, 1.02, 2.5, 10, 0.3]))
def test_counts_are_poisson_or_refused(per_second, rate, frames_in_bin):
    in_frame = np.random.default_rng(0).poisson(rate, 4000)
    times = np.repeat(np.arange(4000) / per_second, in_frame).round(3)
    for bin_s in frames_in_bin / per_second, 0.002, 0.05:
        assert_poisson_or_refused(times, bin_s)
        assert_poisson_or_refused(times, bin_s, frame_s=1 / per_second)


@pytest.mark.parametrize(
    ("per_second", "rate", "frames"),
    [
        (993, 78, 4000),
        (1980, 39, 4000),
        (1142, 2, 4000),
        (966, 68, 300),
        (1891, 62, 300),
        (1218, 74, 60),
        (2468, 98, 60),
    ],
)
def test_slow_faint_and_brief_beats_are_refused(per_second, rate, frames):
    in_frame = np.random.default_rng(0).poisson(rate, frames)
    times = np.repeat((np.arange(frames) + 0.3) / per_second, in_frame).round(3)
    with pytest.raises(ValueError, match="alias"):
        counts(times, bin_s=0.001)


@pytest.mark.parametrize("ticks_in_frame", [0.9, 1.02])
@pytest.mark.parametrize(
    "light",
    [lambda k: 1 + 5 * np.exp(-(((k - 900) / 5) ** 2)), lambda k: 1 + 0.2 * np.sin(k / 3)],
    ids=["flare", "ripple"],
)
def test_a_source_that_varies_does_not_hide_a_beat(light, ticks_in_frame):
    frames = np.arange(3000)
    in_frame = np.random.default_rng(0).poisson(20 * light(frames))
    with pytest.raises(ValueError, match="alias"):
        counts(np.repeat(frames * ticks_in_frame // 1, in_frame), bin_s=1)


def test_a_dropped_frame_is_no_beat_if_the_frames_are_known():
    in_frame = np.random.default_rng(0).poisson(400, 500) * (np.arange(500) != 200)
    times = np.repeat(np.arange(500) / 30, in_frame)
    np.testing.assert_array_equal(counts(times.round(3), bin_s=1 / 30), in_frame)
    np.testing.assert_array_equal(counts(times, bin_s=1 / 30, frame_s=1 / 30), in_frame)


@pytest.mark.parametrize("options", [{}, {"frame_s": 0.001}])
def test_frames_that_jitter_into_the_next_tick_are_refused(options):
    rng = np.random.default_rng(0)
    stamps = (np.arange(2000) + rng.normal(0.46, 0.02, 2000)).round() / 1000
    with pytest.raises(ValueError, match="alias"):
        counts(np.repeat(stamps, rng.poisson(30, 2000)), bin_s=0.001, **options)


@pytest.mark.parametrize(
    ("light", "options"),
    [
        (lambda k: 1 + 0.5 * np.sin(k), {}),
        (lambda k: 1 + k / 5000, {}),
        (lambda k: 1 + 30 * np.isin(k, [100, 700, 1300]), {}),
        (lambda k: 1 + (k % 10 == 0), {"frame_s": 1 / 30}),
        (lambda k: 1 + k % 2, {"frame_s": 1 / 30}),
        (lambda k: np.random.default_rng(1).lognormal(0, 1, k.size), {}),
        (lambda k: np.random.default_rng(1).random(k.size) > 0.01, {}),
        (lambda k: (k < 2000) | (k > 2500), {}),
    ],
    ids=["ripple", "drift", "bursts", "strobe", "alternating", "flicker", "dropped", "gap"],
)
def test_a_source_that_varies_is_not_taken_for_aliasing(light, options):
    in_frame = np.random.default_rng(0).poisson(40 * light(np.arange(5000)))
    times = np.repeat(np.arange(5000) / 30, in_frame)
    for stamps in times, times.round(3):
        np.testing.assert_array_equal(counts(stamps, bin_s=1 / 30, **options), in_frame)


@given(st.floats(0, 0.5), st.sampled_from([0.2, 1, 1.5, 2, 5]))
def test_jittering_frames_give_poisson_counts_or_are_refused(jitter, bin_s):
    rng = np.random.default_rng(0)
    stamps = np.arange(3000) + rng.uniform(-jitter, jitter, 3000)
    assert_poisson_or_refused(np.repeat(stamps, rng.poisson(30, 3000)), bin_s)


@pytest.mark.parametrize("frame_s", [0.05, 0.2, 0.13])
def test_a_wrong_frame_time_is_refused(frame_s):
    times = np.repeat(np.arange(500) / 10, np.random.default_rng(0).poisson(2, 500))
    with pytest.raises(ValueError, match="frame_s"):
        counts(times, bin_s=frame_s, frame_s=frame_s)


@pytest.mark.parametrize("tick", [0, 1e-6])
def test_bursts_at_random_times_keep_their_variance(tick):
    rng = np.random.default_rng(0)
    times = np.repeat(rng.uniform(0, 100, 5000), 3)
    found = counts(tick * np.round(times / tick) if tick else times, bin_s=0.05)
    assert found.var() / found.mean() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("period", [70, 26.8, 3])
def test_a_clock_that_wraps_is_named(period):
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(1, 100, 2000)) + rng.normal(0, 0.05, 2000)
    with pytest.raises(ValueError, match="wraps"):
        counts(times % period, bin_s=1)
    expected = counts(times, bin_s=1)
    stray = np.insert(times[1:], 1900, times[0])
    for other in times[::-1], rng.permutation(times), stray:
        np.testing.assert_array_equal(counts(other, bin_s=1), expected)


def test_measured_energies_meet_the_floor_but_no_sensor_or_readout_noise():
    sensor = xnb.Sensor("CdTe", thickness_mm=0.1, pixel_mm=0.1, noise_sigma_kev=2)
    detector = xnb.Detector.hybrid([50], floor_kev=20, sensor=sensor, readout_sigma_kev=300)
    data = xnb.bin_photons(detector, [0, 0.2, 0.5], [10, 30, 90], bin_s=1, stop_s=2)
    assert data.tolist() == [[1, 1, 120], [0, 0, 0]]


def test_a_long_list_of_integers_in_a_data_frame():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {"t": rng.integers(0, 1000, 800_000).astype(np.uint16), "e": np.uint8(200)}
    )
    expected = np.bincount(table.t // 10)
    data = xnb.bin_photons(N2Q, table.t, table.e, bin_s=10)
    np.testing.assert_array_equal(data, np.outer(expected, [0, 1, 200]))


def test_m82_matches_its_fits_file():
    photons = xnb.m82_photons()
    assert photons.time_s[-1] == pytest.approx(945.146257)
    assert np.percentile(photons.energy_kev, [0, 50, 100]) == pytest.approx(
        [0.16706, 2.05178, 17.94404], abs=6e-4
    )
    frames_by_count = np.bincount(counts(photons.time_s, bin_s=photons.frame_s).astype(int))
    assert frames_by_count.tolist() == [244, 513, 604, 426, 221, 99, 27, 9, 0, 1]


@pytest.mark.parametrize(
    ("times", "energies", "options", "message"),
    [
        ([0, 5], [1], {}, "one length"),
        ([], [], {}, "at least one photon"),
        ([0, np.nan], [1, 1], {}, "time_s must be finite"),
        ([0, 5], [1, -1], {}, "energy_kev"),
        ([0, 5], np.ma.array([1, 1], mask=[0, 1]), {}, "masked"),
        ([0, 5], [1, 1], {"bin_s": 0}, "bin_s"),
        ([0, 5], [1, 1], {"bin_s": 6}, "whole bins"),
        ([0, 5], [1, 1], {"bin_s": 1e-9}, "100,000,000"),
        ([0, 5], [1, 1], {"start_s": 3, "stop_s": 1}, "whole bins"),
        (np.float32([3e8, 3.1e8]), [1, 1], {}, "float64"),
        (np.array([3e8, 3.1e8], ">f4"), [1, 1], {}, "float64"),
        (pd.Series([3e8, 3.1e8], dtype="Float32"), [1, 1], {}, "float64"),
        (np.float16([0, 900]), [1, 1], {}, "float64"),
        ([0, 5], [1, 1], {"frame_s": 0}, "frame_s"),
    ],
)
def test_bad_input(times, energies, options, message):
    with pytest.raises(ValueError, match=message):
        xnb.bin_photons(N, times, energies, **{"bin_s": 1, **options})

"""The compressor of masks gives streams that other inflaters read back exactly."""

import zlib

import imagecodecs
import numpy as np
import pytest

from gpuseg.backends.cpu.mask_deflate import compress


def assert_round_trip(mask):
    packed, expected = compress(mask), (mask != 0) * np.uint8(255)
    assert zlib.decompress(packed) == imagecodecs.deflate_decode(packed, out=mask.size) == expected.tobytes()
    return len(packed)


@pytest.mark.parametrize("mean_run", [1, 1.5, 3, 4, 10, 100, 1000])
def test_runs_of_any_length_at_any_offset(mean_run):
    random = np.random.default_rng(0)
    for size in (*range(1, 40), 257, 4096, 100_003):
        mask = (random.random(size) < 1 / mean_run).cumsum() % 2 == size % 2
        assert_round_trip(mask)
        assert_round_trip(mask * np.uint8(255))


def test_any_byte_but_zero_is_foreground_wherever_it_lies():
    for background in (0, 1):
        for place in range(163):
            for byte in (2, 3, 128, 255):
                mask = np.full(163, background, np.uint8)
                mask[place] = byte
                assert_round_trip(mask)


def test_every_length_of_a_single_run():
    for length in range(1, 800):
        assert_round_trip(np.repeat([False, True, False], [9, length, length % 11]))


def test_a_large_mask_keeps_its_checksum_and_is_small():
    y, x = np.ogrid[:5000, :5000]
    discs = (y % 100 - 50) ** 2 + (x % 100 - 50) ** 2 < 1600
    usual = zlib.compressobj(1, strategy=zlib.Z_RLE)
    assert assert_round_trip(discs) < 1.3 * len(usual.compress(discs * np.uint8(255)) + usual.flush())
    assert assert_round_trip(np.ones(30_000_000, bool)) < 60_000

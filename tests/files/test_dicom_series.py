"""DICOM series and enhanced multi-frame files, as volumes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_read_dicom import item, save

import gpuseg
from gpuseg.files import ReadError
from gpuseg.files.volumes import are_of_one_dicom_series, group_slices

VOLUME = np.random.default_rng(0).integers(0, 1000, (6, 9, 11), dtype=np.uint16)
CORONAL = [1, 0, 0, 0, 0, -1]  # Its normal is the y axis.
SHUFFLED = [3, 0, 5, 1, 4, 2]


def series(folder, number=1, places=range(6), each=lambda i: {}, prefix="", **attributes):
    """Neither the files' names nor their InstanceNumbers are in the order of their places."""
    paths = []
    for i, place in enumerate(places):
        paths.append(str(folder / f"{prefix}{number}{SHUFFLED[i]}.dcm"))
        header = {
            "SeriesInstanceUID": f"1.2.{number}",
            "SeriesNumber": number,
            "InstanceNumber": 9 - i,
            "ImageOrientationPatient": CORONAL,
            "ImagePositionPatient": [4, 2.5 * place - 7, 0],
            "PixelSpacing": [0.5, 0.25],
            "SliceThickness": 5,
        }
        header |= attributes | each(i)
        save(paths[-1], VOLUME[i], **{name: value for name, value in header.items() if value is not None})
    return paths


def test_a_series_is_ordered_and_spaced_by_its_positions(tmp_path):
    paths = series(tmp_path)
    picture = gpuseg.read(tmp_path, volume=True)
    assert_array_equal(picture.pixels, VOLUME)
    assert (picture.depth, picture.plane_spacing, picture.pixel_size) == (6, 2.5, (0.5, 0.25))
    assert are_of_one_dicom_series(*paths[:2])


def test_without_positions_it_is_ordered_by_its_numbers(tmp_path):
    series(tmp_path, ImagePositionPatient=None)
    picture = gpuseg.read(tmp_path, volume=True)
    assert_array_equal(picture.pixels, VOLUME[::-1])
    assert picture.plane_spacing == 5


@pytest.mark.parametrize("step", [0.5, 1])
def test_slices_may_each_have_their_own_slope(tmp_path, step):
    series(tmp_path, each=lambda i: {"RescaleSlope": 1 + i * step, "RescaleIntercept": 0})
    expected = VOLUME * (1 + np.arange(6) * step)[:, None, None]
    assert_allclose(gpuseg.read(tmp_path, volume=True).pixels, expected)


def test_time_points_are_volumes_one_after_another(tmp_path):
    series(tmp_path, places=[0, 1, 2] * 2, each=lambda i: {"TemporalPositionIdentifier": 1 + i // 3})
    picture = gpuseg.read(tmp_path, volume=True)
    assert picture.volumes_shape[:2] == (2, 3)
    assert_array_equal(picture.pixels, VOLUME)


def test_series_echoes_and_localizers_are_told_apart(tmp_path):
    paths = series(tmp_path, SeriesDescription="T1 a/b")
    paths += series(tmp_path, 2, [0, 1, 2] * 2, lambda i: {"EchoNumbers": 1 + i // 3})
    paths += series(tmp_path, 1, [0], prefix="scout", ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    paths += series(tmp_path, 3, [0, 1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    volumes, single_images = group_slices(paths)
    assert [(each.label[:8], each.depth) for each in volumes] == [("series1_", 6), *[("series2_", 3)] * 2]
    assert (volumes[0].label, len(single_images)) == ("series1_T1_a_b", 3)
    assert group_slices(paths[::-1]).volumes == volumes


@pytest.mark.parametrize(
    ("places", "message"),
    [
        ([0, 1, 2, 4, 5], "missing.*15.dcm and 11.dcm are 5 mm apart, and others 2.5 mm"),
        ([0, 1, 1, 2], "10.dcm and 15.dcm lie at the same place"),
    ],
)
def test_missing_and_repeated_slices_are_named(tmp_path, places, message):
    series(tmp_path, places=places)
    with pytest.raises(ReadError, match=message):
        gpuseg.read(tmp_path, volume=True)


@pytest.mark.parametrize("length", [0, 200, -20])
def test_a_damaged_last_slice_fails_its_series(tmp_path, length):
    series(tmp_path)
    last = tmp_path / "12.dcm"
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(ReadError, match=r"cannot read .*12\.dcm"):
        gpuseg.read(tmp_path, volume=True)


def test_the_frames_of_an_enhanced_file_are_ordered_by_position(tmp_path):
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 2 * i, 0])],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=i)],
        )
        for i in SHUFFLED
    ]
    shared = [item(PlaneOrientationSequence=[item(ImageOrientationPatient=CORONAL)])]
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": shared}
    save(tmp_path / "a.dcm", VOLUME[SHUFFLED], **groups)
    picture = gpuseg.read(tmp_path / "a.dcm")
    assert_array_equal(picture.pixels, VOLUME + np.arange(6)[:, None, None])
    assert (picture.depth, picture.plane_spacing) == (6, 2)


def test_a_cine_loop_has_no_depth(tmp_path):
    save(tmp_path / "a.dcm", VOLUME, FrameTime=33, SliceThickness=2)
    picture = gpuseg.read(tmp_path / "a.dcm")
    assert (picture.depth, picture.plane_spacing) == (1, None)

"""`fit` with truth or scribbles: arrays, files as users save them, and the loop of run, retouch and fit."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter
from typer.testing import CliRunner

import gpuseg
from gpuseg import files
from gpuseg.cli import app
from gpuseg.files import demand
from gpuseg.runs.errors import RunError
from gpuseg.runs.examples.learning import FileExamples
from gpuseg.runs.examples.search import find_examples
from gpuseg.runs.outputs.folder import locked
from gpuseg.runs.pages import doubts

SHAPE = 64, 80
NAMES = "abcd"


def classes_of(i):
    """A bright disc (1) and a dark bar (2) on a background (0)."""
    rows, columns = np.indices(SHAPE)
    classes = (np.hypot(rows - 20 - 2 * i, columns - 20 - i) < 13).astype(np.uint8)
    classes[30 + i : 55 + i, 48:70] = 2
    return classes


def image_of(i):
    noise = np.random.default_rng(i).normal(0, 4, SHAPE)
    return (np.array([120, 210, 30])[classes_of(i)] + noise).astype(np.uint8)


def strokes_of(i):
    """1 on the background and 2 on both objects."""
    return np.where(np.indices(SHAPE)[0] % 5 == 0, 1 + (classes_of(i) > 0), 0).astype(np.uint8)


def save(path, image, **keywords):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **keywords)


def white(mask):
    return mask.astype(np.uint8) * 255


def indexed(values, colours):
    image = Image.fromarray(values)
    image.putpalette(np.ravel(colours).tolist())
    return image


@pytest.fixture(autouse=True)
def inputs(desk):
    for i, name in enumerate(NAMES):
        save(f"in/{name}.png", image_of(i))
    Path("ex").mkdir()


def fit(*args, inputs="in"):
    result = CliRunner().invoke(app, ["fit", inputs, "-o", "model.json", *args], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def examples(place="ex", option="--truth", inputs="in", ignore="auto", **keywords):
    search = find_examples([inputs], [place], option, None)
    return FileExamples(
        search, scribbles=option == "--scribbles", ignore=ignore, max_pixels=files.MAX_PIXELS, **keywords
    )


def dice(a, b):
    return 2 * np.sum(a & b) / (np.sum(a) + np.sum(b))


def test_arrays_are_paired_in_every_form():
    images, masks = np.stack([image_of(i) for i in range(3)]), np.stack([classes_of(i) > 0 for i in range(3)])
    some = [masks[0], None, masks[2]]
    result = gpuseg.threshold(images)
    for given, truth, n in [
        (images[0], masks[0], 1),
        (images, masks, 3),
        (iter(images), some, 2),
        (images, some, 2),
        (list(images), masks, 3),
    ]:
        model = gpuseg.fit(given, truth=truth)
        assert model.n_images == n
        assert dice(model.predict(image_of(3)).mask, classes_of(3) > 0) > 0.9
    assert gpuseg.fit(list(images), truth=result).n_images == 3


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"k": 2}, "k does not go with truth"),
        ({"method": "kmeans"}, "method does not go with truth"),
        ({"color_space": "ab"}, "color_space does not go with truth"),
        ({"scribbles": [None]}, "not both"),
        ({"truth": [None]}, "has 1 items, but there are more images"),
        ({"truth": classes_of(0)}, "must be one too"),
        ({"truth": "ex"}, "the inputs must be paths too"),
        ({"truth": None, "ignore": 3}, "ignore needs truth"),
    ],
)
def test_a_wrong_call_of_the_library_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        gpuseg.fit([image_of(0), image_of(1)], **{"truth": [classes_of(0), None]} | keywords)


def test_files_give_the_model_that_arrays_give():
    save("ex/b_mask.png", white(classes_of(1) > 0))
    expected = gpuseg.fit(gpuseg.read("in/b.png"), truth=white(classes_of(1) > 0)).to_dict()
    assert gpuseg.fit("in", truth=Path("ex")).to_dict() == expected
    shutil.move("ex/b_mask.png", "other.png")
    assert gpuseg.fit(["in/a.png", "in/b.png"], truth=[None, "other.png"]).to_dict() == expected
    shutil.move("other.png", "ex/b.png")
    with pytest.raises(ValueError, match=r"ex/b\.png is named like in/b\.png"):
        gpuseg.fit(["in/a.png", "in/b.png"], truth=["ex/b.png", None])


def blurred(mask):
    return Image.fromarray(white(mask)).filter(ImageFilter.GaussianBlur(0.8))


MASKS = {
    "ones.png": lambda mask: mask.astype(np.uint8),
    "bilevel.png": lambda mask: mask,
    "deep.png": lambda mask: mask * np.uint16(65535),
    "soft.png": blurred,
    "lossy.jpg": white,
    "red.png": lambda mask: mask[..., None] * np.uint8([200, 0, 0]),
    "soft red.png": lambda mask: np.asarray(blurred(mask))[..., None] * np.uint8([1, 0, 0]),
    "on transparency.png": lambda mask: np.dstack([np.zeros((*SHAPE, 3), np.uint8), blurred(mask)]),
    "optimised.png": lambda mask: indexed((~mask).astype(np.uint8), [255] * 3 + [0] * 3),
}


@pytest.mark.parametrize("way", MASKS)
def test_a_mask_is_read_however_it_was_saved(way):
    save("ex/a.png", white(classes_of(0) > 0))
    save("ex/b" + Path(way).suffix, MASKS[way](classes_of(1) > 0))
    for i, example in enumerate(examples()):
        assert set(np.unique(example.labels)) == {0, 255}
        assert dice(example.labels > 0, classes_of(i) > 0) > 0.99


def test_mid_grey_is_not_scored_even_in_a_file_without_white():
    save("ex/a.png", np.uint8([0, 255, 128])[classes_of(0)])
    save("ex/b.png", np.uint8([0, 0, 128])[classes_of(1)])
    found = examples()
    np.testing.assert_array_equal(found[1].labels, np.array([0, 0, -1])[classes_of(1)])
    assert found.notes == ["the value 128 was not scored; --ignore none scores it"]
    assert set(np.unique(examples(ignore=None)[0].labels)) == {0, 128, 255}


COLOURS = np.uint8([[0, 0, 0], [0, 200, 0], [200, 0, 0]])


@pytest.mark.parametrize(
    "way", ["grey", "own", "palette", "palette and grey", "rgb", "optimised", "on white"]
)
def test_a_class_means_the_same_in_every_file(way):
    wanted = [classes_of(0), classes_of(1) * (classes_of(1) == 2), classes_of(2) * (classes_of(2) == 1)]
    for name, classes in zip(NAMES, wanted, strict=False):
        if way == "own":
            files.write_labels(f"ex/{name}.png", classes, 3)
            continue
        used, ranks = np.unique(classes, return_inverse=True)
        image = {
            "grey": classes,
            "palette": indexed(classes, COLOURS),
            "palette and grey": indexed(classes, COLOURS) if name == "a" else classes,
            "rgb": COLOURS[classes],
            "optimised": indexed(ranks.reshape(SHAPE).astype(np.uint8), COLOURS[used]),
            "on white": np.where(classes[..., None], COLOURS[classes], 255).astype(np.uint8),
        }[way]
        save(f"ex/{name}.png", image)
    for example, classes in zip(examples(), wanted, strict=True):
        np.testing.assert_array_equal(example.labels, classes)


def test_object_and_ignore_pick_from_class_labels():
    save("ex/a.png", np.uint8([0, 255, 2])[classes_of(0)])
    np.testing.assert_array_equal(examples()[0].labels, np.array([0, -1, 2])[classes_of(0)])
    np.testing.assert_array_equal(examples(object_value=0)[0].labels, np.array([255, -1, 0])[classes_of(0)])
    with pytest.raises(ValueError, match="no example holds the value 7"):
        examples(object_value=7)


@pytest.mark.parametrize("kind", ["many", "few", "colours"])
def test_numbered_objects_become_foreground(kind):
    rows, columns = np.indices(SHAPE)
    numbers = (1 + rows // 16 * 5 + columns // 16) * ((rows % 16 < 10) & (columns % 16 < 10))
    palette = np.vstack([[0, 0, 0], np.random.default_rng(0).integers(30, 180, (20, 3))]).astype(np.uint8)
    for name, n in {"a": 8 if kind == "few" else 20, "b": 6}.items():
        objects = (numbers * (numbers <= n)).astype(np.uint16)
        save(f"ex/{name}.png", palette[objects] if kind == "colours" else objects)
    found = examples()
    np.testing.assert_array_equal(found[1].labels, white(objects > 0))
    assert "foreground" in found.notes[0]


@pytest.mark.parametrize("upright", [True, False])
def test_labels_follow_a_photograph_that_exif_turns(upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    save("turned/a.jpg", np.rot90(image_of(0)), exif=exif)
    mask = white(classes_of(0) > 0)
    save("ex/a.png", mask if upright else np.rot90(mask))
    found = examples(inputs="turned")
    np.testing.assert_array_equal(found[0].labels, mask)
    assert bool(found.notes) != upright


def write_scribbles(way, name, strokes):
    if way == "labeling":
        points = {"foreground": np.argwhere(strokes.T == 2), "background": np.argwhere(strokes.T == 1)}
        interval = {"min": [0, 0], "max": [SHAPE[1] - 1, SHAPE[0] - 1], "n": 2}
        content = {"interval": interval, "labels": {label: each.tolist() for label, each in points.items()}}
        Path(f"in/{name}.png.labeling").write_text(json.dumps(content))
    elif way == "label sets":
        tifffile.imwrite(f"in/{name}_labels.tif", np.int32([0, 2, 1])[strokes])
        Path(f"in/{name}_labels.tif.labels").write_text('{"labelSets":[[],["foreground"],["background"]]}')
    elif way == "h5":
        with pytest.importorskip("h5py").File(f"in/{name}_Labels.h5", "w") as file:
            dataset = file.create_dataset("exported_data", data=strokes.T[..., None], compression="gzip")
            dataset.attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "xyc"]})
    elif way == "npy":
        np.save(f"in/{name}_Labels.npy", strokes[None, None, :, :, None].astype(np.int64))
    elif way in ("int64", "singletons"):
        values = strokes.astype(np.int64) if way == "int64" else strokes[None, None, :, :, None]
        tifffile.imwrite(f"in/{name}_Labels.tif", values)
    else:
        on_transparency = np.uint8([[9, 9, 9, 0], [0, 0, 0, 255], [255, 255, 255, 255]])[strokes]
        image = {"png": strokes, "palette": indexed(strokes, COLOURS), "layer": on_transparency}[way]
        save(f"in/{name}_scribbles.png", image)


@pytest.mark.parametrize(
    "way", ["png", "palette", "layer", "int64", "singletons", "npy", "h5", "labeling", "label sets"]
)
def test_scribbles_are_read_as_tools_export_them_beside_the_images(way):
    write_scribbles(way, "b", strokes_of(1))
    write_scribbles(way, "c", np.zeros(SHAPE, np.uint8))
    found = examples("in", "--scribbles")
    assert (len(found), found.search.n_inputs) == (1, 4)
    np.testing.assert_array_equal(found[0].labels.clip(0), strokes_of(1))
    assert found.search.warnings[0].startswith("nothing is scribbled in in/c")


def test_hdf5_without_h5py_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    Path("ex/a_Labels.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    with pytest.raises(RunError, match=r"a_Labels\.h5.*pip install h5py"):
        fit("--scribbles", "ex")


def test_the_summary_of_scribbles_says_what_to_trust():
    save("ex/a.png", np.uint8([0, 2, 1])[strokes_of(0)])
    save("ex/stray.png", strokes_of(0))
    result = fit("--scribbles", "ex")
    assert "on the scribbled pixels only" in result.stdout
    assert "if it is the background, give --foreground 1" in result.stdout
    assert "no input is named like these examples: ex/stray.png" in result.stderr
    fields = json.loads(fit("--scribbles", "ex", "--foreground", "1", "--json").stdout)
    assert (fields["foreground"], fields["notes"], fields["unmatched"]) == ([1], [], ["ex/stray.png"])
    assert fields["scores"][fields["runner_up"]] <= fields["expected_dice"]


def test_examples_that_teach_nothing_get_a_warning():
    for i in range(3):
        save(f"ex/{NAMES[i]}.png", np.random.default_rng(9 + i).random(SHAPE) < 0.1)
    assert "is low" in fit("--truth", "ex", "-q").stderr


def test_inputs_without_an_example_are_not_read():
    Path("in/broken.png").write_bytes(b"not a picture")
    save("in/truth/a.png", white(classes_of(0) > 0))
    fields = json.loads(fit("--truth", "in/truth", "--json").stdout)
    assert (fields["inputs"], fields["examples"]) == (5, [{"input": "in/a.png", "labels": "in/truth/a.png"}])


@pytest.mark.parametrize(
    ("content", "args", "message"),
    [
        (b"\x89PNG\r\n", "--truth ex", "cannot read the example ex/a.png"),
        (classes_of(0)[1:], "--truth ex", "in/a.png is 80 x 64, but its example ex/a.png is 80 x 63"),
        (image_of(0), "--truth ex", "looks like a photograph"),
        (classes_of(0) * 0, "--truth ex", "only one class"),
        (classes_of(0) * 0, "--scribbles ex", "no labelled pixel"),
        (classes_of(0), "--truth ex -k 3", "does not go with --truth"),
        (classes_of(0), "--truth ex --scribbles ex", "not both"),
        (classes_of(0), "--truth ex --foreground 5", "some of the classes 0, 1, 2"),
        (classes_of(0), "--truth in", "the same files as the inputs"),
        (classes_of(0), "--object 1", "need --truth"),
    ],
    ids=range(10),
)
def test_a_bad_example_or_call_writes_no_model(content, args, message):
    Path("ex/a.png").write_bytes(content) if isinstance(content, bytes) else save("ex/a.png", content)
    with pytest.raises(RunError, match=message):
        fit(*args.split())
    assert not Path("model.json").exists()


def test_an_example_that_fits_two_inputs_is_refused():
    save("in/a.jpg", image_of(0))
    save("ex/a.png", classes_of(0))
    with pytest.raises(RunError, match=r"ambiguous: a\.jpg or a\.png"):
        examples()


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in Path(folder).rglob("*")
    }


def test_the_loop_of_run_retouch_fit_and_run_again(desk, monkeypatch):
    monkeypatch.setattr(doubts, "DOUBTFUL", 0)
    first = CliRunner().invoke(app, ["segment", "in", "-o", "out", "--find", "cells"])
    assert "gpuseg fit INPUT... -o model.json --truth out" in first.stdout
    with pytest.raises(RunError, match=r"has been retouched.*copy all or some"):
        fit("--truth", "out")
    save("out/masks/a.png", blurred(classes_of(0) > 0).convert("RGBA"))
    save("out/masks/c.png", Image.fromarray(white(classes_of(2) > 0)).convert("RGB"))
    before = snapshot("out")
    fields = json.loads(fit("--truth", "out", "--json").stdout)
    assert [each["input"] for each in fields["examples"]] == ["in/a.png", "in/c.png"]
    assert snapshot("out") == before

    args = "--model", "model.json", "--save", "memberships", "--save", "quantized", "--min-size", "3"
    args += "--save", "overlays", "--save", "cutouts", "--regions"
    found = fields["choice"].replace("classifier", "examples")
    assert desk.segment(*args, out="out2", method=None)["found"] == {found: 4}
    assert dice(files.read("out2/masks/d.png").pixels > 0, classes_of(3) > 0) > 0.95
    assert tifffile.imread("out2/memberships/d.tif").shape == (2, *SHAPE)
    report = Path("out2/report.html").read_text()
    assert "Doubtful masks" in report and "--truth THIS_FOLDER" in report and "expected Dice" in report
    assert "class_means" not in report and "--find" not in report
    assert desk.segment(*args, out="out2", method=None)["already_done"] == 4
    assert "--model differs" in desk.refusal(*args, "--foreground", "0", out="out2", method=None)

    save("out2/masks/d.png", classes_of(3) > 0)
    assert json.loads(fit("--truth", "out", "--truth", "out2/masks", "--json").stdout)["ok"] == 3


def test_the_greys_of_retouched_masks_get_one_note(desk):
    desk.segment()
    for i, (name, levels) in enumerate({"a": [1, 2, 3, 4, 5], "b": [200, 220, 255]}.items()):
        save(f"out/masks/{name}.png", (np.resize(levels, SHAPE) * (classes_of(i) > 0)).astype(np.uint8))
    save("out/masks/c.png", blurred(classes_of(2) > 0))
    assert examples("out").notes == [
        "in 3 example files, light greys and class numbers counted as object, and dark greys as background"
    ]


def test_retouched_masks_are_found_in_a_moved_folder_that_is_in_use(desk):
    desk.segment()
    save("out/masks/b.png", np.uint8([0, 255, 1])[classes_of(1)])  # as napari paints
    Path("out/masks/c.png").unlink()
    save("out/masks/c.tif", np.uint8([20, 250, 128])[classes_of(2)])
    Path("out/masks/c.xcf").write_bytes(b"gimp xcf")
    shutil.move("in", "moved")
    with locked(Path("out")):
        found = examples("out", inputs="moved")
    assert [example.name for example in found] == ["moved/b.png", "moved/c.png"]
    np.testing.assert_array_equal(found[0].labels, white(classes_of(1) > 0))
    np.testing.assert_array_equal(found[1].labels, np.array([0, 255, -1])[classes_of(2)])


@pytest.mark.parametrize("place", ["out", "out/masks"])
def test_masks_on_another_disk_are_not_all_taken_for_retouched(desk, place):
    desk.segment()
    shutil.move("out/masks", "elsewhere")
    Path("out/masks").symlink_to(Path("elsewhere").absolute())
    save("elsewhere/b.png", classes_of(1) > 0)
    assert [example.name for example in examples(place)] == ["in/b.png"]


def test_the_roi_of_a_run_keeps_its_black_outside_from_teaching(desk):
    save("roi.png", roi := np.indices(SHAPE)[0] < 40)
    desk.segment("--roi", "roi.png")
    save("out/masks/a.png", roi & (classes_of(0) > 0))
    np.testing.assert_array_equal(examples("out")[0].image.valid, roi)


def test_retouched_labels_keep_their_classes_and_the_foreground(desk):
    desk.segment("-k", "3", method="kmeans")
    labels = np.uint8([1, 2, 0])[classes_of(0)]
    save("out/labels/a.png", Image.fromarray(np.uint8([0, 127, 255])[labels]).convert("RGB"))
    np.testing.assert_array_equal(examples("out")[0].labels, labels)
    assert json.loads(fit("--truth", "out", "--json").stdout)["foreground"] == [2]
    desk.segment("--model", "model.json", "--foreground", "0,2", out="out2", method=None)
    assert np.mean(files.read_indices("out2/labels/a.png") == labels) > 0.97
    assert dice(files.read("out2/masks/a.png").pixels > 0, classes_of(0) > 0) > 0.95
    save("out/masks/b.png", classes_of(1) > 0)
    with pytest.raises(RunError, match="to choose"):
        examples("out")


def test_a_folder_of_format_1_shows_its_retouched_masks_by_their_size():
    with tarfile.open(Path(__file__).with_name("released") / "0.1.0.tar.gz") as archive:
        archive.extractall("old", filter="data")
    with pytest.raises(RunError, match="has been retouched"):
        examples("old/default", inputs="old/in")
    save("old/default/masks/b.png", Image.open("old/default/masks/a.png").convert("RGB"))
    assert [file.image.path for file in examples("old/default", inputs="old/in").files] == ["old/in/b.png"]


@pytest.mark.parametrize("choice", ["classifier", "cells"])
def test_a_model_gives_one_mask_in_bands_in_workers_and_in_a_stream(desk, monkeypatch, choice):
    model = gpuseg.fit(image_of(0), truth=classes_of(0))  # No target gives three classes.
    if choice != "classifier":
        values = gpuseg.fit(image_of(0), truth=classes_of(0) > 0).to_dict()
        model = gpuseg.Model.from_dict(values | {"choice": choice, "target_label": 1})
    model.save("model.json")
    for i, name in enumerate(NAMES):
        tifffile.imwrite(f"ex/{name}.tif", image_of(i), tile=(16, 16))
    expected = {Path(path).stem: result for path, result, _ in gpuseg.stream("ex", model)}
    desk.segment("--model", "model.json", "--cluster", "local", inputs=["ex"], out="far", method=None)
    monkeypatch.setattr(demand, "LARGE_PLANE", 1000)
    desk.segment("--model", "model.json", inputs=["ex"], out="bands", method=None)
    for out in ("far", "bands"):
        assert len(desk.rows(out)) == 4
        for path, row in desk.rows(out).items():
            result = expected[Path(path).stem]
            assert row["mask"].endswith(".tif" if out == "bands" else ".png")
            np.testing.assert_array_equal(files.read(Path(out, row["mask"])).pixels > 0, result.mask)
            assert (row["found"], int(row["valid_pixels"])) == (result.found, result.valid_pixels)
            assert float(row["doubt"]) == pytest.approx(float(result.doubt))

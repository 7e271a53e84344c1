"""Each page of docs/guides runs as typed, gives the results that it shows, and those agree with the truth."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO
from skimage.draw import polygon2mask

import gpuseg
from gpuseg.runs.samples import field, rock
from scripts.walk_throughs import GUIDES, blocks, follow


def read(path):
    return gpuseg.read(path).pixels


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def shown_tables(name):
    """The rows of each table that follows a comment with a file's name, by that name."""
    page = (GUIDES / f"{name}.md").read_text("utf-8")
    tables = {}
    for path, text in re.findall(r"^<!-- (\S+) -->\n\n((?:\|.*\n)+)", page, re.M):
        heads, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
        tables[path] = [dict(zip(heads, row, strict=True)) for row in rows]
    return tables


def agrees(shown, written):
    """A decimal may be off by 1% or by one in its last digit, which another CPU's rounding can cause."""
    if decimal := re.fullmatch(r"\d+\.(\d+)", shown):
        return float(written) == pytest.approx(float(shown), rel=0.01, abs=10 ** -len(decimal[1]))
    return shown == written


def plant_cover(tables):
    plants, step = read("field/truth/mosaic.png") > 0, field.PLOT + field.ALLEY
    plots = plants[field.ALLEY :, field.ALLEY :].reshape(2, step, 3, step)[:, : field.PLOT, :, : field.PLOT]
    drawn = plots.mean((1, 3)).ravel()
    assert column(tables["cover/zones.csv"], "Drawn") == pytest.approx(drawn, abs=0.0006)
    assert column(rows_of("cover/zones.csv"), "foreground_share") == pytest.approx(drawn, abs=0.02)


def counting_nuclei(tables):
    truths = [read(path) for path in sorted(Path("plate/truth").iterdir())]
    drawn = [truth.max() for truth in truths]
    assert column(tables["counts/results.csv"], "Drawn").tolist() == drawn
    assert column(rows_of("counts/results.csv"), "objects").tolist() == drawn
    area = sum(np.count_nonzero(truth) for truth in truths) * 0.65**2
    assert column(rows_of("counts/regions.csv"), "area_um2").sum() == pytest.approx(area, rel=0.05)


def scans_for_ocr(tables):
    for number in (1, 2):
        with Image.open(f"clean/bilevel/{number}.tif") as page:
            assert (page.mode, page.info["compression"], page.info["dpi"]) == ("1", "group4", (300, 300))
            assert gpuseg.metrics.dice(~np.asarray(page), read(f"book/truth/{number}.png") > 0) > 0.9


def porosity(tables):
    drawn = (read("core/truth/slices.tif") > 0).mean() * np.prod(rock.SHAPE[1:]) / (np.pi * rock.RADIUS**2)
    assert column(tables["pores/results.csv"], "Drawn") == pytest.approx([drawn], abs=0.0006)
    assert column(rows_of("pores/results.csv"), "foreground_share") == pytest.approx([drawn], abs=0.003)
    volumes = column(rows_of("pores/regions.csv"), "volume_um3")
    assert volumes.max() > volumes.sum() / 2


def training_labels(tables):
    coco = COCO("labels/coco.json")
    assert yaml.safe_load(Path("set/data.yaml").read_text())["names"] == {0: "red"}
    for image, row in zip(coco.dataset["images"], tables["labels/results.csv"], strict=True):
        stem = Path(image["file_name"]).stem
        truth = read(f"fruit/truth/{stem}.png")
        lines = Path(f"set/labels/{stem}.txt").read_text().splitlines()
        outlines = [np.array(line.split()[1:], float).reshape(-1, 2)[:, ::-1] * truth.shape for line in lines]
        from_yolo = [polygon2mask(truth.shape, outline - 0.5) for outline in outlines]
        from_coco = [coco.annToMask(each) > 0 for each in coco.imgToAnns[image["id"]]]
        for masks in from_yolo, from_coco:
            labels = [np.bincount(truth[mask]).argmax() for mask in masks]
            assert sorted(labels) == list(range(1, truth.max() + 1)) and int(row["Drawn"]) == truth.max()
            for mask, label in zip(masks, labels, strict=True):
                assert gpuseg.metrics.dice(mask, truth == label) > 0.9


def wrong_masks(tables):
    def scores(folder, number):
        truth = read(f"orchard/truth/{number}.png") > 0
        return gpuseg.metrics.overlap(read(f"{folder}/masks/{number}.png") > 0, truth)

    assert "--find subject" in Path("first/report.html").read_text("utf-8")
    assert scores("first", 5).recall < 0.7 and column(rows_of("first/results.csv"), "doubt")[4] < 0.5
    assert scores("second", 8).recall > 0.9 and scores("second", 8).precision < 0.7
    for folder in "third", "fourth":
        assert all(scores(folder, number).dice > 0.97 for number in range(5, 9))


CHECKS = plant_cover, counting_nuclei, scans_for_ocr, porosity, training_labels, wrong_masks
CHECK_OF_PAGE = {check.__name__.replace("_", "-"): check for check in CHECKS}


@pytest.mark.parametrize("name", sorted(page.stem for page in GUIDES.glob("*.md")))
def test_a_walk_through_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = follow(name).splitlines()
    assert [line for line in blocks(name, "text") if line not in printed] == []
    tables = shown_tables(name)
    assert tables
    for path, shown_rows in tables.items():
        # A page may show only the first rows. A heading in code type is a column of the file.
        for shown, written in zip(shown_rows, rows_of(path)[: len(shown_rows)], strict=True):
            for head in (head for head in shown if head.startswith("`")):
                assert agrees(shown[head], written[head.strip("`")]), (path, head, shown, written)
    CHECK_OF_PAGE[name](tables)

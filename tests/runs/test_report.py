"""report.html, and names that must stay text."""

import base64
import html
import io
import os
import re
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from gpuseg.runs.pages import report


def sections():
    """The page, cut at its headings."""
    parts = re.split(r"<h[23]>([^<]*)", Path("out/report.html").read_text("utf-8"))
    return {title.strip(): body for title, body in zip(parts[1::2], parts[2::2], strict=True)}


def names(section):
    return [html.unescape(name) for name in re.findall(r'class="name">([^<]*)', section)]


def test_outliers_and_failures_are_shown_and_the_page_stays_small(desk):
    desk.pictures(300)
    odd = np.full((12, 16), 200, np.uint8)
    Path("in/005 flat.png").write_bytes(imagecodecs.png_encode(odd))
    odd[0] = 20
    Path("in/006 bright.png").write_bytes(imagecodecs.png_encode(odd))
    for i in range(250):
        Path(f"in/bad{i}.png").touch()
    desk.segment(status=1)

    page = sections()
    assert names(page["Empty masks"]) == ["in/005 flat.png"]
    assert names(page["Unusual foreground share"])[0] == "in/006 bright.png"
    assert len(names(page["Failures"])) == 200 and "of 250" in page["Failures"]
    assert len(names(page["Sample"])) == page["Sample"].count("<img") == report.SAMPLE_SIZE
    assert sum(map(int, re.findall(r"<small>(\d+)</small>", page["Foreground share"]))) == 302
    (picture,) = re.findall(r'base64,([^"]*)', page["Empty masks"])
    drawn = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))))
    assert drawn.shape == (12, 32, 3) and (drawn[:, :16] == 100).all() and (drawn[:, 16:] == 0).all()
    assert not re.search("https?:|<script|<link", Path("out/report.html").read_text("utf-8"))


def test_fits_that_did_not_converge_are_shown(desk):
    os.mkdir("in")
    skewed = (np.linspace(0, 1, 1024) ** 4 * 255).astype(np.uint8).reshape(1, 1024)
    Path("in/a.png").write_bytes(imagecodecs.png_encode(skewed))
    desk.segment("--max-iter", "1")
    assert names(sections()["Fits that did not converge"]) == ["in/a.png"]


def test_names_stay_text(desk):
    awkward = ["<b>x.png", "=1+1.png", "@a.png", "+1.png", "\t=2.png", "0012", '"><i>#?.png', "été.png"]
    for name in awkward:
        desk.picture(name)
    Path("<u>bad.png").write_text("<u>")
    desk.segment(inputs=[*awkward, "<u>bad.png"], status=1)
    desk.check()
    assert all(row["input"] == f"./{name}" for name, row in desk.rows().items() if name != "été.png")
    page = sections()
    assert sorted(names(page["Sample"])) == sorted(awkward)
    assert not re.search("<b>x|<i>|<u>", "".join(page.values()))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems admit only Unicode names")
def test_a_name_that_is_not_utf8_survives(desk):
    desk.picture(os.fsdecode(b"in/caf\xe9.png"))
    desk.segment()
    desk.check()
    assert 'href="masks/caf%E9.png"' in sections()["Sample"]
    assert desk.segment()["already_done"] == 1

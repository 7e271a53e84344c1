import os

import pytest
from PIL import Image

from gpuseg.files import is_candidate, stem
from gpuseg.runs.inputs.discover import discover


@pytest.mark.parametrize("name", ["a.png", "A.JPG", "b.Tiff", "IMG_1.HEIC", ".hidden.png", "../up/x.dcm"])
def test_an_image_extension_is_enough(tmp_path, name):
    assert is_candidate(tmp_path / name)  # there is no such file, so it was not opened


@pytest.mark.parametrize(
    "name", ["._a.png", ".DS_Store", "Thumbs.db", "__MACOSX/a/b.png", "x/@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg"]
)
def test_a_system_file_is_skipped_even_if_it_is_an_image(tmp_path, grey, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(grey).save(tmp_path / name, "PNG")
    Image.fromarray(grey).save(tmp_path / "mine.png")
    assert [source.path for source in discover([str(tmp_path)]).sources] == [str(tmp_path / "mine.png")]


def test_a_folder_that_the_user_names_is_searched_even_inside_a_system_folder(tmp_path, grey):
    (folder := tmp_path / "#recycle" / "photos").mkdir(parents=True)
    Image.fromarray(grey).save(folder / "a.png")
    assert len(discover([str(folder)]).sources) == 1


@pytest.mark.parametrize("name", ["IM000001", "1.2.3.4.5", "download.php"])
def test_other_files_are_identified_by_content(tmp_path, grey, name):
    Image.fromarray(grey).save(tmp_path / name, "JPEG")
    assert is_candidate(tmp_path / name)
    for text in "", "notes", "P1 is the first plot", "BMI,age\n22,41\n23,50\n":
        (tmp_path / name).write_text(text)
        assert not is_candidate(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_opened(path):
    os.mkfifo(path)
    assert not is_candidate(path)


def test_stem_drops_only_an_image_extension():
    names = ["a.JPG", "plot v1.2.png", "1.2.3.4.5", "IM000001", "a.png.tif", ".png"]
    assert [stem(name) for name in names] == ["a", "plot v1.2", "1.2.3.4.5", "IM000001", "a.png", ".png"]

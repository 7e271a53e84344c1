"""Inputs and OUT at addresses. Every server is on loopback, and is started here."""

import base64
import gc
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

import gpuseg
from bench import s3_server
from gpuseg.addresses import Address, safe_name
from gpuseg.cli import app
from gpuseg.runs import fetching
from gpuseg.runs.errors import RunError
from gpuseg.runs.outputs.bucket import lease, prefix, stand_in

boto3 = pytest.importorskip("boto3")
pytest.importorskip("moto.server")
pytest.importorskip("s3fs")

_numbers = itertools.count()


class Bucket:
    """A new bucket, with the requests that the server has had for it."""

    current = None

    def __init__(self, client, desk):
        self.name, self.client, self.desk = f"bucket{next(_numbers)}", client, desk
        self.requests, self.intercept = [], lambda method, key, request: None
        self.inputs, self.out = [f"s3://{self.name}/in"], f"s3://{self.name}/out"
        client.create_bucket(Bucket=self.name)

    def before_request(self, request):
        if "aiobotocore" in request.get("HTTP_USER_AGENT", ""):  # and so is not the test's own
            self.requests.append(
                asked := (request["REQUEST_METHOD"], request["PATH_INFO"][len(self.name) + 2 :])
            )
            return self.intercept(*asked, request)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def picture(self, *keys, shape=(12, 16)):
        for key in keys:
            self.desk.picture("picture", shape)
            self.desk.truth[f"s3://{self.name}/{key}"] = self.desk.truth.pop("picture")
            self.put(key, Path("picture").read_bytes())

    def objects(self, start="out/"):
        listed = self.client.list_objects_v2(Bucket=self.name, Prefix=start).get("Contents", [])
        get = partial(self.client.get_object, Bucket=self.name)
        return {each["Key"][len(start) :]: get(Key=each["Key"])["Body"].read() for each in listed}

    def fetched(self, start="in/"):
        """The keys that were read since the last call."""
        requests, self.requests = self.requests, []
        return sorted(key for method, key in requests if method == "GET" and key.startswith(start))

    def segment(self, *args, **keywords):
        return self.desk.segment(*args, **{"inputs": self.inputs, "out": self.out} | keywords)

    def check(self):
        shutil.rmtree("copy", ignore_errors=True)
        for name, data in self.objects().items():
            Path("copy", name).parent.mkdir(parents=True, exist_ok=True)
            Path("copy", name).write_bytes(data)
        return self.desk.check("copy")


@pytest.fixture(scope="module")
def client():
    with s3_server.serving(lambda request: Bucket.current and Bucket.current.before_request(request)):
        yield boto3.Session().client("s3")


@pytest.fixture
def bucket(client, desk, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    monkeypatch.setenv("TMPDIR", tempfile.tempdir)
    Bucket.current = Bucket(client, desk)
    return Bucket.current


@pytest.fixture
def site(desk):
    """The address of a web server for the working directory, which wants a login below `private/`."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            login = "Basic " + base64.b64encode(b"someone:hunter2-password").decode()
            if self.path.startswith("/private") and self.headers["Authorization"] != login:
                return self.send_error(401)
            self.path = self.path.replace("image?id=", "in/")
            return self.send_error(500, self.path) if "broken" in self.path else super().send_head()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=os.getcwd())) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


RETOUCHED = png(np.eye(12, 16, dtype=np.uint8) * 255)


def start(*args, prelude=""):
    code = f"{prelude}\nfrom gpuseg.cli import main\nmain()"
    environment = os.environ | {"PYTHONPATH": str(Path(gpuseg.__file__).parents[1])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, "-c", code, *args], env=environment, **pipes)


def test_annotations_on_s3_follow_a_retouched_mask(bucket):
    bucket.picture("in/a.png", "in/sub/b.png")
    bucket.segment("--save", "coco", "--save", "yolo")
    bucket.put("out/masks/a.png", RETOUCHED)
    assert bucket.segment()["already_done"] == 1
    objects = bucket.objects()
    coco = json.loads(objects["coco.json"])
    assert [image["file_name"] for image in coco["images"]] == ["a.png", "sub/b.png"]
    assert [each["area"] for each in coco["annotations"] if each["image_id"] == 1] == [12]
    assert objects["yolo/a.txt"].count(b"\n") == 1 and objects["masks/a.png"] == RETOUCHED


def test_a_prefix_is_searched_like_a_folder_and_fetched_once(bucket, desk):
    bucket.picture("in/a.png", "in/sub/b.png", "in/sub/no-suffix")
    for key in ("in/.hidden/c.png", "in/._a.png", "in/notes.txt", "in/empty/", "inner/d.png", "in/a.xmp"):
        bucket.put(key, b"" if key.endswith("/") else RETOUCHED)
    summary = bucket.segment(out="out")
    assert summary["passed_over"] == {"other": 1, "sidecar": 1}
    assert sorted(desk.check().values()) == ["masks/a.png", "masks/sub/b.png", "masks/sub/no-suffix.png"]
    # One request is for the first bytes of the file without a suffix.
    assert bucket.fetched() == ["in/a.png", "in/sub/b.png", "in/sub/no-suffix", "in/sub/no-suffix"]
    bucket.delete("in/sub/no-suffix")
    assert bucket.segment(out="out")["gone"] == 1 and not bucket.fetched()
    del desk.truth[f"s3://{bucket.name}/in/sub/no-suffix"]
    bucket.picture("in/a.png")
    summary = bucket.segment(out="out")
    assert (summary["segmented"], summary["replaced"], bucket.fetched()) == (1, 1, ["in/a.png"])
    desk.check()
    assert os.listdir(tempfile.tempdir) == []


def test_the_sample_and_the_report_fetch_nothing_twice(bucket):
    bucket.picture(*(keys := [f"in/{i:02}.png" for i in range(30)]))
    assert bucket.segment(out="out", method=None)["ok"] == 30 and bucket.fetched() == keys
    assert bucket.segment(out="out", method=None)["already_done"] == 30 and not bucket.fetched()


def test_files_patterns_and_lists(bucket, desk):
    bucket.picture("in/a.png", "in/x/b.png", "in/x/c.jpg", "in/[d].png")
    root = bucket.inputs[0]
    assert bucket.segment(inputs=[f"{root}/**/*.png"], out="out")["ok"] == 3
    assert bucket.segment(inputs=[f"{root}/?/*.{{jpg,gif}}"], out="out")["segmented"] == 1
    assert bucket.segment(inputs=[f"{root}/[d].png"], out="out")["already_done"] == 1
    assert desk.check()[f"{root}/x/c.jpg"] == "masks/x/c.png"
    desk.picture("local/e.png")
    Path("list.txt").write_text(f"{root}/x/b.png\n{root}/missing.png\nlocal/e.png\n")
    assert bucket.segment(inputs=["@list.txt"], out="listed", status=1)["ok"] == 2
    assert "no such file" in desk.rows("listed")[f"{root}/missing.png"]["error"]
    assert "no image matches" in desk.refusal(inputs=[f"{root}/*.gif"])
    assert desk.refusal(inputs=[f"{root}/none"]) == f"{root}/none: no such file or folder"
    assert desk.refusal(inputs=[root], out="s3://none/out") == "cannot write to s3://none/out: no such bucket"


def test_odd_keys_stay_inside_out(bucket, desk):
    bucket.picture("in/../../up.png", "in/a//b.png", "in/a/_/b.png", "in/./c.png", "in/q?*#%20 é\\.png")
    bucket.segment(out="deep/er/out")
    assert len(set(desk.check("deep/er/out").values())) == 5
    assert all(path.is_relative_to("deep/er/out/masks") for path in Path().rglob("*.png"))
    assert not list(Path("..").glob("*.png"))
    assert safe_name("/a/../.") == "_/a/__/_"


def test_stacks_zarr_and_mask_files(bucket, desk):
    zarr = pytest.importorskip("zarr")
    pixels = np.where(np.random.default_rng(0).random((40, 48)) < 0.3, 200, 20).astype(np.uint8)
    Path("in").mkdir()
    zarr.create_array("in/a.zarr", data=pixels, chunks=(16, 16))
    tifffile.imwrite("in/b.tif", pixels)
    tifffile.imwrite("in/b.tif.msk", np.tri(40, 48, dtype=np.uint8))
    desk.picture("in/c.tif", (3, 12, 16))
    for name, data in desk.files("in").items():
        bucket.put(f"in/{name}", data)
    desk.segment(out="local")
    assert bucket.segment(out="out")["ok"] == 3
    assert desk.files("out/masks") == desk.files("local/masks")
    np.testing.assert_array_equal(gpuseg.read(f"{bucket.inputs[0]}/b.tif").valid, np.tri(40, 48))
    picture = gpuseg.read(f"{bucket.inputs[0]}/a.zarr", lazy=True)
    np.testing.assert_array_equal(picture.pixels[5:30], pixels[5:30])


@pytest.mark.parametrize("where", ["bucket", "bucket that may not be listed", "site"])
def test_a_file_that_is_named_alone_comes_with_its_sidecars(bucket, site, desk, where):
    rasterio = pytest.importorskip("rasterio")
    desk.picture("in/a.png")
    Path("in/a.pgw").write_text("2\n0\n0\n-2\n101\n199\n")
    Path("in/a.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    tifffile.imwrite("in/a.png.msk", np.tri(12, 16, dtype=np.uint8))
    for name, data in desk.files("in").items():
        bucket.put(f"in/{name}", data)
    if "listed" in where:
        bucket.intercept = lambda method, key, _: None if key else "403 Forbidden"
    address = f"{site}/in/a.png" if where == "site" else f"{bucket.inputs[0]}/a.png"
    desk.segment(inputs=[address])
    with rasterio.open("out/masks/a.tif") as mask:
        assert (mask.crs.to_epsg(), mask.transform[:6]) == (32633, (2, 0, 100, 0, -2, 200))
    np.testing.assert_array_equal(gpuseg.read(address).valid, np.tri(12, 16))
    if where == "bucket":
        assert {key for method, key in bucket.requests if method == "HEAD"} == {"in/a.png"}
        assert bucket.segment(out="out")["already_done"] == 1


@pytest.mark.parametrize("answer", ["the image", 400])
def test_a_web_server_that_has_an_odd_answer_for_unknown_names_has_no_sidecars(
    site, desk, monkeypatch, answer
):
    def send_head(handler, plain=SimpleHTTPRequestHandler.send_head):
        if answer == 400 and handler.path != "/in/a.png":
            return handler.send_error(400)
        handler.path = "/in/a.png"
        return plain(handler)

    desk.picture("in/a.png")
    monkeypatch.setattr(SimpleHTTPRequestHandler, "send_head", send_head)
    picture = gpuseg.read(f"{site}/in/a.png")
    assert picture.geo_tags is None and picture.valid is None


def test_the_disk_holds_only_a_few_inputs(bucket, desk, monkeypatch):
    monkeypatch.setattr("gpuseg.files.remote.copies._LEAST_COST", fetching.BUDGET_BYTES // 2)
    monkeypatch.setattr(fetching, "_WAVE_BYTES", 100)
    bucket.picture(*(f"in/{i:02}.png" for i in range(40)))
    held = []
    bucket.intercept = lambda *_: held.append(sum(len(names) for *_, names in os.walk(tempfile.tempdir)))
    bucket.segment(out="out")
    assert desk.check() and max(held) <= 10


def test_slices_are_refused_and_stacks_are_volumes(bucket, desk):
    bucket.picture("in/s1.tif", "in/s2.tif", shape=(4, 12, 16))
    assert bucket.segment("--volume", out="out")["ok"] == 2
    bucket.picture("in/slices/z1.png", "in/slices/z2.png")
    assert "--volume does not gather slices" in desk.refusal("--volume", inputs=bucket.inputs)


def test_a_failing_server_loses_no_mask(bucket, desk, monkeypatch):
    bucket.picture("in/a.png", "in/b.png")
    bucket.segment(out="out")
    masks = desk.files("out/masks")
    bucket.picture("in/a.png", "in/c.png")
    bucket.intercept = lambda method, key, _: "500 Down" if key.endswith(".png") else None
    assert bucket.segment(out="out", status=1)["failed"] == 2
    assert all("cannot fetch it" in row["error"] for key, row in desk.rows().items() if "b.png" not in key)
    monkeypatch.setattr(fetching, "_MAX_FAILURES_IN_A_ROW", 1)
    assert "the same command resumes" in desk.refusal(inputs=bucket.inputs)
    bucket.intercept = lambda *_: "500 Down"
    assert desk.refusal(inputs=bucket.inputs).startswith(bucket.inputs[0])
    assert desk.files("out/masks") == masks
    bucket.intercept = lambda *_: None
    assert bucket.segment(out="out")["segmented"] == 2 and desk.check()


def test_worker_processes(bucket, monkeypatch):
    monkeypatch.setattr("gpuseg.runs.executors.local.LocalExecutor._reserve_process", lambda *_: True)
    bucket.picture("in/a.png", "in/b.png")
    bucket.segment()
    assert bucket.check()


def test_the_library_and_the_other_commands(bucket, desk):
    bucket.picture("in/a.png", "in/b.png")
    bucket.put("in/c.png", b"no picture")
    *good, bad = gpuseg.stream(bucket.inputs[0], "threshold")
    assert [each.path for each in good] == list(desk.truth) and "not an image" in str(bad.error)
    assert all(np.array_equal(each.result.mask, desk.truth[each.path]) for each in good)
    with pytest.raises(FileNotFoundError, match=r"none\.png"):
        gpuseg.read(f"{bucket.inputs[0]}/none.png")
    bucket.delete("in/c.png")
    fit = ["fit", *bucket.inputs, "-o", "model.json", "--method", "threshold"]
    assert CliRunner().invoke(app, fit, catch_exceptions=False).exit_code == 0
    bucket.put("model.json", Path("model.json").read_bytes())
    bucket.segment("--model", f"s3://{bucket.name}/model.json", method=None, out="out")
    assert desk.check()


def test_other_stores_are_read_but_not_written(desk, site):
    desk.picture("in/a b.png")
    desk.picture("in/sub/c.png")
    assert desk.segment(inputs=[f"{site}/in/"])["ok"] == 2
    assert desk.segment(inputs=[f"{site}/in"])["already_done"] == 2
    desk.segment(inputs=[Path("in").absolute().as_uri()], out=Path("local").absolute().as_uri())
    assert desk.files("out/masks") == desk.files("local/masks")
    by_query = [f"{site}/image?id=a%20b.png", f"{site}/image?id=sub/c.png"]
    assert desk.segment(inputs=by_query, out="queries")["ok"] == 2
    assert set(desk.files("queries/masks").values()) == set(desk.files("out/masks").values())
    memory = pytest.importorskip("fsspec").filesystem("memory")
    memory.put("in", "/gpuseg-test", recursive=True)
    desk.segment(inputs=["memory://gpuseg-test"], out="memory")
    memory.rm("/gpuseg-test", recursive=True)
    assert desk.files("memory/masks") == desk.files("local/masks")
    for out in (f"{site}/out", "memory://out"):
        assert "only on S3" in desk.refusal(out=out)


def test_a_missing_package_is_named(desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    desk.picture("in/a.png")
    assert "gpuseg[s3]" in desk.refusal(inputs=["s3://bucket/in"])
    assert "gpuseg[s3]" in desk.refusal(out="s3://bucket/out")


def test_out_resumes_and_keeps_the_users_objects(bucket, desk):
    bucket.picture("in/a.png", "in/b.png", "in/c.png", "in/d.png")
    summary = bucket.segment("--regions")
    assert summary["results"] == f"{bucket.out}/results.csv" and bucket.check()
    bucket.fetched()
    assert bucket.segment()["already_done"] == 4 and not bucket.fetched(("in/", "out/masks"))
    assert desk.segment(inputs=bucket.inputs, out="copy")["already_done"] == 4  # It is a run's folder.

    bucket.put("out/masks/a.png", RETOUCHED)
    bucket.put("out/masks/b.png", RETOUCHED)
    bucket.put("out/results.csv", b"edited")
    bucket.put("out/masks/mine.png", b"mine")
    bucket.delete("out/masks/d.png")
    bucket.picture("in/a.png", "in/c.png")
    summary = bucket.segment()
    assert (summary["segmented"], summary["replaced"], summary["set_aside"]) == (3, 2, 2)
    assert bucket.objects("out/set-aside/") == {"masks/a.png": RETOUCHED, "results.csv": b"edited"}
    assert bucket.objects()["masks/b.png"] == RETOUCHED

    assert desk.refusal(inputs=bucket.inputs, out=bucket.out, method="kmeans").startswith(
        f"{bucket.out} holds"
    )
    assert bucket.segment("--overwrite", method="kmeans")["set_aside"] == 1 and bucket.check()
    objects = bucket.objects()
    assert objects["set-aside/masks/b.png"] == RETOUCHED and objects["masks/mine.png"] == b"mine"
    assert "regions.csv" not in objects and ".gpuseg/lease" not in objects
    bucket.picture("in/mine.png")
    assert "not from a known" in desk.refusal(inputs=bucket.inputs, out=bucket.out, method="kmeans")
    assert "lies where the outputs go" in desk.refusal(inputs=[f"{bucket.out}/masks/a.png"], out=bucket.out)
    gc.collect()
    assert os.listdir(tempfile.tempdir) == []


def test_annotations_in_out_follow_a_retouched_mask(bucket, desk):
    bucket.picture("in/a.png", "in/b.png")
    Path("roi.png").write_bytes(png(np.full((12, 16), 255, np.uint8)))
    options = "--save", "coco", "--save", "yolo", "--roi", "roi.png"
    bucket.segment(*options)
    before = bucket.objects()
    assert bucket.segment(*options[4:])["already_done"] == 2
    bucket.put("out/masks/a.png", RETOUCHED)
    assert not bucket.segment(*options)["set_aside"]
    after = bucket.objects()
    assert after["masks/a.png"] == RETOUCHED and after["yolo/b.txt"] == before["yolo/b.txt"]
    assert after["coco.json"] != before["coco.json"] and after["yolo/a.txt"] != before["yolo/a.txt"]


def test_out_may_lie_within_the_inputs(bucket):
    bucket.picture("in/a.png")
    for done in (0, 1):
        summary = bucket.segment(out=f"{bucket.inputs[0]}/out")
        assert (summary["images"], summary["already_done"], summary["passed_over"]) == (1, done, {})


def test_a_large_output_is_sent_in_parts(bucket, monkeypatch):
    monkeypatch.setattr("gpuseg.files.remote.s3._PART_BYTES", 2000)
    monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 1)
    bucket.picture("in/a.png", shape=(200, 200))
    bucket.segment()
    assert ("POST", "out/masks/a.png") in bucket.requests and bucket.check()
    assert bucket.segment()["already_done"] == 1


@pytest.mark.parametrize("method, key", [("PUT", "out/masks/b.png"), ("DELETE", "out/masks/a.png")])
def test_an_object_that_is_saved_during_the_run_is_set_aside(bucket, method, key):
    bucket.picture("in/a.png")
    bucket.segment()
    bucket.picture("in/a.png", "in/b.png")
    once = [(method, key)]
    bucket.intercept = lambda *asked: bucket.put(once.pop()[1], RETOUCHED) if asked[:2] in once else None
    assert bucket.segment()["set_aside"] == 1 and bucket.check()
    assert bucket.objects("out/set-aside/") == {key.removeprefix("out/"): RETOUCHED}


def test_a_run_may_end_at_any_write(bucket, desk, monkeypatch):
    """Two inputs swap their names, and one changes. The retouched masks must survive, and none be wrong."""
    bucket.picture("in/a.png", "in/b.png", "in/c.png")
    bucket.segment()
    other = png(np.tri(12, 16, dtype=np.uint8) * 255)
    bucket.put("out/masks/a.png", RETOUCHED)
    bucket.put("out/masks/c.png", other)
    inputs, (a, b, _) = bucket.objects("in/"), desk.truth
    bucket.put("in/a.png", inputs["b.png"])
    bucket.put("in/b.png", inputs["a.png"])
    bucket.picture("in/c.png")
    desk.truth[a], desk.truth[b] = desk.truth[b], desk.truth[a]
    before, right, check = bucket.objects(), desk.truth[b], lease.Lease.check
    for n_writes in itertools.count():
        out = f"out{n_writes}"
        for name, data in before.items():
            bucket.put(f"{out}/{name}", data)
        left = itertools.count(n_writes, -1)

        def failing(self, left=left):
            if next(left) <= 0 and sys._getframe(1).f_code.co_filename == prefix.__file__:
                raise OSError("cut off")
            check(self)

        with monkeypatch.context() as patch:
            patch.setattr(lease.Lease, "check", failing)
            try:
                bucket.segment(out=f"s3://{bucket.name}/{out}")
                break
            except RunError as error:
                assert "cut off" in str(error)
        assert bucket.segment(out=f"s3://{bucket.name}/{out}")["ok"] == 3
        after = bucket.objects(f"{out}/")
        assert RETOUCHED in after.values() and other in after.values()
        masks = [np.asarray(Image.open(io.BytesIO(after[f"masks/{name}.png"]))) > 0 for name in "abc"]
        assert np.array_equal(masks[0], desk.truth[a]) and np.array_equal(masks[2], [*desk.truth.values()][2])
        assert after["masks/b.png"] == RETOUCHED or np.array_equal(masks[1], right)
    after = bucket.objects(f"{out}/")
    assert n_writes > 10 and after["masks/b.png"] == RETOUCHED
    assert [name for name in after if name.startswith("set-aside")] == ["set-aside/masks/c.png"]


def test_a_second_run_is_refused_and_a_killed_one_is_resumed(bucket, desk, monkeypatch):
    bucket.picture(*(f"in/{i}.png" for i in range(9)))
    killed = threading.Event()
    bucket.intercept = lambda method, key, _: key == "in/8.png" and killed.wait(60) and None
    call = "segment", *bucket.inputs, "-o", bucket.out, "--method", "threshold"
    with start(*call) as process:
        try:
            while not bucket.objects("out/masks/") and process.poll() is None:
                time.sleep(0.1)
            assert "another gpuseg run is writing" in desk.refusal(inputs=bucket.inputs, out=bucket.out)
        finally:
            process.kill()
            killed.set()
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1)
    summary = bucket.segment()
    assert summary["already_done"] and summary["segmented"] and not summary["set_aside"] and bucket.check()


def test_a_run_that_has_lost_its_lease_stops(bucket, desk, monkeypatch):
    bucket.picture("in/a.png")
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    monkeypatch.setattr(stand_in, "_PUBLISH_SECONDS", 0)
    bucket.intercept = lambda _, key, __: bucket.put("out/.gpuseg/lease", b"x") if key == "in/a.png" else None
    assert "has taken over" in desk.refusal(inputs=bucket.inputs, out=bucket.out)
    assert not bucket.objects("out/masks/") and bucket.objects()[".gpuseg/lease"] == b"x"


@pytest.mark.parametrize("header", ["HTTP_IF_MATCH", "HTTP_IF_NONE_MATCH"])
def test_a_server_that_ignores_conditions_is_refused(bucket, desk, header):
    bucket.picture("in/a.png")
    bucket.intercept = lambda method, key, request: request.pop(header, None) and None
    assert "no conditional writes" in desk.refusal(inputs=bucket.inputs, out=bucket.out)
    assert not bucket.objects() and not bucket.fetched()


def test_without_conditional_deletes_nothing_is_deleted(bucket, desk):
    bucket.picture("in/a.png")
    bucket.intercept = lambda method, _, request: (
        method == "DELETE" and request.pop("HTTP_IF_MATCH", 0) and None
    )
    bucket.segment()
    assert bucket.segment()["already_done"] == 1
    before = bucket.objects()
    bucket.picture("in/a.png")
    assert "no conditional deletes" in desk.refusal(inputs=bucket.inputs, out=bucket.out)
    assert bucket.objects() == before


def test_no_key_is_shown_or_stored(bucket, desk, site):
    bucket.picture("in/a.png")
    bucket.put("in/bad.png", b"no picture")
    desk.picture("private/b.png")
    desk.picture("c.png")
    login, query = site.replace("//", "//someone:hunter2-password@"), "?X-Amz-Signature=0123456789signed"
    keyed = f"s3://{s3_server.KEY}:{s3_server.SECRET}@{bucket.name}"
    Path("list.txt").write_text(f"{login}/broken.png{query}\n{login}/none.png{query}\n")
    inputs = f"{keyed}/in", f"{login}/private/", f"{site}/c.png{query}", "@list.txt"
    shown = start("segment", *inputs, "-o", f"{keyed}/out", "--method", "threshold").communicate()[0]
    assert "3 segmented, 3 failed" in shown
    for call in (
        partial(desk.segment, inputs=[f"{login}/broken.png{query}"]),
        partial(desk.segment, inputs=[f"{keyed}/none", f"{keyed}/*.gif"]),
        partial(desk.segment, inputs=[f"{keyed}/*.gif"]),
        partial(desk.segment, inputs=[f"zip://a.png::{login}/a.zip{query}"]),
        partial(desk.segment, inputs=["c.png"], out=f"{login}/out{query}"),
        partial(desk.segment, "--roi", f"{login}/c.png{query}"),
        partial(desk.segment, "--model", f"{login}/c.png{query}", method=None),
        partial(gpuseg.read, f"{login}/broken.png{query}"),
    ):
        with pytest.raises((RunError, OSError)) as caught:
            call()
        shown += "".join(traceback.format_exception(caught.value))
    objects = bucket.objects()
    everything = b"".join([shown.encode(), *map(str.encode, objects), *objects.values()])
    for key in (s3_server.KEY, s3_server.SECRET, s3_server.TOKEN, "someone", "hunter2", "0123456789signed"):
        assert key.encode() not in everything and quote(key, safe="").encode() not in everything, key


@pytest.mark.parametrize(
    "text, shown",
    [
        ("s3://key:se/cr@t@bucket/a@2x.png", "s3://bucket/a@2x.png"),
        ("http://host:80/a@2x.png?sig=a@b", "http://host:80/a@2x.png"),
        ("https://token@host/a.png", "https://host/a.png"),
        ("s3://bucket/10:30@a/b?.png", "s3://bucket/10:30@a/b?.png"),
        ("abfs://container@account.example/a?sv=1&sig=2", "abfs://container@account.example/a"),
    ],
)
def test_what_is_shown_of_an_address(text, shown):
    assert Address.of(text).shown == shown

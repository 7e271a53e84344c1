"""Every benchmark runs from its command line to its last table, once, at a tiny size and on drawn data.

No time or rate is checked. The benchmarks run in this process, which has their peers and kernels loaded.
"""

import ast
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from films import CLUSTER, MASS, as_bytes, film
from methods.test_split import balls
from PIL import Image
from runs.test_gpu_decoder import codec  # noqa: F401

from bench import gpu_table, scenes
from bench.worker import Worker

ROOT = Path(__file__).parents[1]
TINY = "--shrink", "64", "--repeats", "1", "--threads", "2"

# For each benchmark, its arguments and a pattern that its output must match. Where rows differ only in their
# parameters, the first argument chooses a few, because each may have to start a process or compile kernels.
ON_CPU = {
    "adaptive": (TINY, r"(?s)adaptiveThreshold.*Dice 0\.9.*`subject`.* \| [\d.,]+x"),
    "baseline": ([ROOT, "images.npy", "1"], r"^\d"),
    "cpu": (["grey [tKF]|RGB", *TINY], r"Colour FCM k=7.* \| [\d.,]+x.*error \d"),
    "disturbances": (["data", "--part", "held", "--worst", "1"], r"\| All \| 22 \|"),
    "exports": (["grey PNG|memory", *TINY, "--shrink", "512"], r"(?s)(`--save .*?[\d.,]+x.*){4}MB with"),
    "finding": ([" 1 x 16²|one thread|First run", *TINY], r"First run ever.* ms"),
    "folder": (["camera|memory", *TINY, "--shrink", "512"], r"(?s)serial share \d.*MB with worker processes"),
    "large": (["--side", "600", "--methods", "threshold"], r"\| threshold \| \d"),
    "learning": (["data"], r"\| carrots \| 2 \|.*\| 0\.\d+ \|\n"),
    "learning_speed": (
        [r"scribbles, grey|colour, 1 x 76²|grey PNG", *TINY],
        r"(?s)`fit`.* ms .*`predict`.* \| [\d.,]+x.*--model.*px/s",
    ),
    "mammogram": (["data"], r"(?s)\| pectoral \| 0\.9.*\| 1 masses on 1 films.*MB of arrays"),
    "maps": (["--sides", "600", "--plots", "4"], r"(?s)clean-up .* (0\.\d\d)\d .*rasterio .* \1"),
    "objects": (["--data", "counted", *TINY], r"(?s)\| nuclei \| 1 \| 1\.000.*OpenCV.* \| [\d.,]+x.*balls"),
    "overheads": (["help|of `threshold`|16 x 16| over ", *TINY], r"`subject`.*x the memory"),
    "quality": (["data", "--paper"], r"\| carrots \| vegetation \| 3 \|"),
    "scans": (["of 54 rows", *TINY], r"PDFs of CCITT.* \| [\d.,]+x"),
    "remote": (["to S3, . x 8²", *TINY, "--shrink", "1024"], r"copy, run, copy.* \| [\d.,]+x"),
    "season": (["data"], r"\| carrots \| .* \| all \| 15 \|"),
    "sources": (TINY, r"(?s)Pattern.*Video.*Dask, one image.* \| [\d.,]+x"),
    "sweep": (
        [
            r"^cpu, (?!.*k=(7|32)\b).*: stack, 8-bit|^Command on cpu, `threshold.*grey"
            r"|^Feature on cpu, .*: stack|^Feature on cpu, command `--(index|volume`).* 4 files",
            *TINY,
        ],
        r"(?s)(?=.*`regions\(\)`)(?=.*Feature on cpu, command).*Command on cpu",
    ),
    "volume": (["--side", "48"], r"\| one TIFF \| default \| 0\.\d+ \| 0\.\d+ \|"),
}
ON_EMULATED_GPU = {
    "gpu": (["^8-bit grey threshold, 16 x", *TINY], "1 of 1 rows measured, 0 failed"),
    "gpu_machine": ([], "^Run on cuda:0"),
    "jpeg": ([*TINY, "--shrink", "1024"], r"--decoder cpu.* \| [\d.,]+x"),
}
# `gpu_table` has a test of its own below, and tests/test_check_gpu.py runs `scripts/check-gpu`.
OTHER_PROGRAMS = {"gpu_table", "check.__main__"}


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A working directory with a labelled set of fields, one labelled mammogram, and an array."""
    monkeypatch.chdir(tmp_path)
    nuclei = balls((64, 96), (20, 20, 10), (20, 37, 10), (45, 70, 10)).astype(np.uint8)
    save("counted/nuclei/images/a.png", as_bytes(nuclei > 0))
    save("counted/nuclei/instances/a.png", nuclei)
    for i, image in enumerate(scenes.field(96)[:3]):
        save(f"data/carrots/images/{i}.png", image)
        save(f"data/carrots/masks/{i}.png", as_bytes(image[..., 1] > image[..., 0]))
    drawn = film(0.25)
    for folder, pixels in ("images", drawn.pixels), ("masks", drawn.breast), ("pectoral", drawn.pectoral):
        save(f"data/breast/{folder}/a.png", as_bytes(pixels))
    save("data/mias/images/a.png", as_bytes(film(0.2).pixels))
    lesions = [f"a,{kind},{x / 0.2},{y / 0.2},25" for kind, (x, y) in (("CIRC", MASS), ("CALC", CLUSTER))]
    Path("data/mias/truth.csv").write_text("\n".join(["film,class,x,y,radius", *lesions]))
    np.save("images.npy", scenes.grey(16))


@pytest.fixture
def run_benchmark(monkeypatch, capsys):
    """A function that does what `python -m bench.NAME ARGUMENTS` does, and returns the output."""
    # The benchmarks change these two, and monkeypatch restores them.
    monkeypatch.setenv("GPUSEG_THREADS", "2")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)

    def run(name, arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        monkeypatch.delitem(sys.modules, f"bench.{name}", raising=False)  # runpy warns if it is imported.
        try:
            runpy.run_module(f"bench.{name}", run_name="__main__")
        except SystemExit as ended:
            assert not ended.code
        output = capsys.readouterr().out
        # A benchmark reports a failed peer or row in its table, and goes on.
        assert not re.search(r"\| (failed|FAILED) \|", output), output
        return output

    return run


def test_every_module_is_run_here_or_imported_by_one_that_is():
    sources = {
        ".".join(path.relative_to(ROOT / "bench").with_suffix("").parts): path.read_text("utf-8")
        for path in (ROOT / "bench").rglob("*.py")
        if path.stem != "__init__"
    }
    programs = {name for name, source in sources.items() if '__name__ == "__main__"' in source}
    assert programs == {*ON_CPU, *ON_EMULATED_GPU, *OTHER_PROGRAMS}
    imported = set()
    for name, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.level:
                package = name.split(".")[: -node.level]
                modules = [node.module] if node.module else [alias.name for alias in node.names]
                imported |= {".".join([*package, module]) for module in modules}
    assert sources.keys() - programs - imported == set()


@pytest.mark.parametrize("name", ON_CPU)
def test_a_benchmark_runs_on_the_cpu(data, run_benchmark, name):
    if name == "large" and not hasattr(os, "wait4"):
        pytest.skip("the peak memory of a process is read with wait4")
    arguments, expected = ON_CPU[name]
    output = run_benchmark(name, arguments)
    assert re.search(expected, output), output


@pytest.mark.parametrize("name", ON_EMULATED_GPU)
def test_a_benchmark_runs_on_the_emulated_gpu(codec, run_benchmark, monkeypatch, name):  # noqa: F811
    # The emulator has no driver to ask for its version, and a worker process would not have the emulator.
    monkeypatch.setattr(codec.cupy.cuda.runtime, "driverGetVersion", lambda: 12090, raising=False)
    monkeypatch.setattr(Worker, "call", lambda self, seconds, function, *args: function(*args))
    arguments, expected = ON_EMULATED_GPU[name]
    output = run_benchmark(name, arguments)
    assert re.search(expected, output), output


@pytest.mark.parametrize("name", ["gpu", "jpeg"])
def test_without_a_gpu_a_benchmark_says_so(name):
    command = [sys.executable, "-m", f"bench.{name}", *TINY, "--shrink", "1024"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and re.search("cannot be used|needs a GPU", done.stderr.splitlines()[-1])


def test_a_saved_table_is_put_into_the_page(tmp_path, monkeypatch):
    table, page = tmp_path / "speed.md", tmp_path / "page.md"
    table.write_text("| new |")
    page.write_text(f"before {gpu_table.BEGIN} old {gpu_table.END} after")
    monkeypatch.setattr(gpu_table, "PAGE", page)
    monkeypatch.setattr(sys, "argv", ["gpu_table", str(table)])
    gpu_table.main()
    assert page.read_text() == f"before {gpu_table.BEGIN}\n\n| new |\n\n{gpu_table.END} after"

"""What the GPU path costs, as far as that can be counted without one: launches, waits and machine code."""

import re
from unittest import mock

import numpy as np
import pytest
from methods.labelled import random_model

import gpuseg
from gpuseg.backends import backend_named
from gpuseg.backends.cuda import colours
from gpuseg.kernels.colour import fcm, kmeans

from .test_methods_on_gpu import scene

GREY, RGB = (1, 96, 96), (1, 48, 48, 3)
# A call, its images, and the most launches, host waits and distinct kernels that it may take.
BUDGETS = {
    "threshold, 8-bit": (gpuseg.threshold, GREY, "u1", (9, 0, 8)),
    "threshold, float": (gpuseg.threshold, (1, 256, 256), "f4", (21, 9, 10)),
    "kmeans, 8-bit": (lambda x: gpuseg.kmeans(x, 7), GREY, "u1", (9, 0, 8)),
    "kmeans, 16-bit": (lambda x: gpuseg.kmeans(x, 7), GREY, "u2", (10, 0, 9)),
    "kmeans, float": (lambda x: gpuseg.kmeans(x, 7), (2, 48, 48), "f4", (21, 1, 18)),
    "kmeans, colour": (lambda x: gpuseg.kmeans(x, 7), RGB, "u1", (17, 5, 10)),
    "kmeans, float channels": (lambda x: gpuseg.kmeans(x, 3, color_space="rgb"), RGB, "f4", (21, 7, 14)),
    "kmeans, float luminance": (lambda x: gpuseg.kmeans(x, 3, color_space="gray"), RGB, "f4", (17, 1, 14)),
    "fcm, 8-bit": (lambda x: gpuseg.fcm(x, 3).memberships(), GREY, "u1", (12, 2, 11)),
    "fcm, spatial": (lambda x: gpuseg.fcm(x, 3, spatial=1), (1, 16, 16), "u2", (21, 7, 14)),
    "fcm, colour": (lambda x: gpuseg.fcm(x, 7, max_iter=8), RGB, "u1", (25, 6, 10)),
    "adaptive": (lambda x: gpuseg.adaptive_kmeans(x).centers, (1, 40, 40), "f4", (31, 11, 16)),
    "segment, auto": (gpuseg.segment, GREY, "u1", (20, 4, 12)),
    "segment, ink": (lambda x: gpuseg.segment(x, "ink"), GREY, "u1", (19, 3, 11)),
    "segment, lines": (lambda x: gpuseg.segment(x, "lines"), GREY, "u2", (19, 3, 12)),
    "segment, vegetation": (lambda x: gpuseg.segment(x, "vegetation"), RGB, "u1", (12, 2, 10)),
    "clean": (lambda x: gpuseg.clean(x > 99, fill_holes=True, min_size=5), GREY, "u1", (7, 0, 6)),
    "split": (lambda x: gpuseg.split(x > 99), (1, 24, 40), "u1", (50, 7, 42)),
    "dice": (lambda x: gpuseg.metrics.dice(x, x), GREY, "u1", (1, 1, 1)),
    "mse": (lambda x: gpuseg.metrics.mse(x, x), GREY, "f4", (1, 1, 1)),
    "mammogram": (lambda x: gpuseg.mammogram(x, pixel_size=2.0), GREY, "u1", (116, 0, 43)),
    "classifier, grey": (lambda x: random_model(1).predict(x), GREY, "u1", (16, 3, 8)),
    "classifier, colour": (lambda x: random_model(3).predict(x), RGB, "u1", (16, 3, 8)),
    "classifier, roi": (lambda x: random_model(3).predict(x, roi=x[..., 0] > 99), RGB, "u1", (31, 8, 13)),
    "subject": (gpuseg.subject, (1, 30, 30, 3), "f4", (24, 5, 16)),
}
# These take float64 once for each level of a table, each centre, or each pixel of a sample of fixed size.
NOT_BY_PIXEL = {
    "tabulate",
    "fuzzy_lloyd",
    "update_fuzzy_centres",
    "draw_sample",
    "sums_to_features",
    "cut_graph",
}


def costs_of(call, images):
    from .emulator import costs, cupy

    resident = cupy.asarray(images)
    with costs.counted() as found:
        call(resident)
    return found


def is_float64(instruction):
    return bool(re.match(r"D(ADD|MUL|FMA|SETP|MNMX)|.*\.F64", instruction))


def reads_pixels(loop):
    """Tables and centres are 64 bits wide, and the pixels here are narrower."""
    return any(name.startswith("LDG") and not re.search(r"\.(64|128)", name) for name in loop)


@pytest.mark.parametrize("name", BUDGETS)
def test_a_method_keeps_to_its_budget_with_no_spill_and_no_float64_by_pixel(emulator, name):
    call, shape, dtype, budget = BUDGETS[name]
    costs = costs_of(call, scene(shape, dtype))
    assert costs.kernels
    for launch in costs.kernels:
        code = costs.code(launch)
        assert not [step for step in code.instructions if step.startswith(("STL", "LDL"))], launch.name
        if launch.name not in NOT_BY_PIXEL:
            for loop in filter(reads_pixels, code.loops):
                assert not list(filter(is_float64, loop)), launch.name
    spent = costs.launches, costs.waits, costs.distinct
    assert np.all(np.less_equal(spent, budget)), f"{spent} launches, waits and distinct kernels"


@pytest.mark.parametrize(
    ("method", "kernel", "most"), [("kmeans", "sum_clusters", 65), ("fcm", "sum_fuzzy_clusters", 280)]
)
def test_seven_colours_take_few_instructions_a_pixel(emulator, method, kernel, most):
    costs = costs_of(lambda x: getattr(gpuseg, method)(x, 7, max_iter=1), scene(RGB))
    launch = next(launch for launch in costs.kernels if launch.name == kernel)
    loop = max(costs.code(launch).loops, key=len)
    pixels = sum(name.startswith("LDG") for name in loop)  # a packed pixel is one load, and nothing else is
    assert 1 <= pixels <= 4 and len(loop) / pixels <= most


@pytest.mark.parametrize("kernel", [kmeans.sum_clusters, kmeans.label_colours, fcm.sum_fuzzy_clusters])
@pytest.mark.parametrize(
    ("k", "channels", "packed"), [(2, 3, True), (7, 3, True), (7, 3, False), (30, 3, True)]
)
def test_one_megapixel_of_colour_fills_the_gpu(kernel, k, channels, packed):
    variant, part_size = colours.plan_pass(kernel, 1, 10**6, k, channels, packed)
    assert 10**6 / part_size * variant.lanes / 32 > 1000


def test_every_full_pass_over_colour_has_a_warp_for_each_thousand_pixels(emulator):
    costs = costs_of(lambda x: gpuseg.kmeans(x, 2, max_iter=1), scene((1, 200, 200, 3)))
    passes = [
        launch for launch in costs.kernels if launch.name in ("encode_rgb", "sum_clusters", "label_colours")
    ]
    assert len({launch.name for launch in passes}) == 3
    assert all(launch.blocks * launch.lanes / 32 > 40 for launch in passes)


def test_16_bit_pixels_of_any_range_take_no_global_atomic_each(emulator):
    from .emulator.lanes import Memory

    pixels = np.random.default_rng(0).choice(np.arange(0, 65536, 61, np.uint16), (1, 1 << 17))
    gpu, atomic, sent = backend_named("cuda:0"), Memory.atomic, []

    def counting(memory, lanes, *args):
        sent.append(len(lanes.threads) * (memory.shape == (1, 65536)))
        return atomic(memory, lanes, *args)

    with mock.patch.object(Memory, "atomic", counting):
        counts = gpu.count_levels(gpu.put(pixels), None).get()
    np.testing.assert_array_equal(counts[0], np.bincount(pixels[0], minlength=65536))
    assert 0 < sum(sent) <= 2 * len(np.unique(pixels))


@pytest.mark.parametrize("shape", [(1, 40, 40), (3, 40, 40)])
def test_floats_are_sorted_along_a_single_axis_which_is_by_radix(emulator, shape):
    costs = costs_of(lambda x: gpuseg.kmeans(x, 7), scene(shape, "f4"))
    sorts = [operation for operation in costs.operations if "sort" in operation[0]]
    assert sorts and all(ndim == 1 for _, (_, ndim) in sorts)

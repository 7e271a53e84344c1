"""A kernel declares its constants, and a launch names every argument."""

import importlib
import pkgutil
from types import FunctionType

import numpy as np
import pytest

import gpuseg.kernels
from gpuseg.backends import backend_named
from gpuseg.kernels.constants import CHANNELS
from gpuseg.kernels.definition import Constant, Kernel, kernel
from gpuseg.kernels.language import LANES, index, locate


def times_channels(value):
    return value * CHANNELS


def scale(task, source, target):
    _, _, lane = locate(task)
    for i in range(lane, index(source.shape[0]), LANES):
        target[i] = times_channels(source[i])


declared = kernel(constants=("CHANNELS",))(scale)


def launch(device, kernel, **keywords):
    backend = backend_named("cuda:0" if device == "cuda" else device)
    with backend.current():
        source, target = backend.put(np.arange(3)), backend.put(np.zeros(3, np.int64))
        backend.launch(kernel, (1, 1), target=target, source=source, **keywords)
        return backend.get(target).tolist()


def test_keywords_come_in_any_order_and_each_constant_is_compiled_in(device):
    assert [launch(device, declared, CHANNELS=n) for n in (2, 5)] == [[0, 2, 4], [0, 5, 10]]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "CHANNELS is missing"),
        ({"CHANELS": 2}, "CHANNELS is missing and CHANELS is unknown"),
        ({"CHANNELS": 2, "MASKED": True}, "MASKED is unknown"),
    ],
)
def test_a_missing_or_unknown_name_is_an_error(device, keywords, message):
    with pytest.raises(TypeError, match=message):
        launch(device, declared, **keywords)


def test_a_constant_that_a_callee_reads_must_be_declared(device):
    with pytest.raises(TypeError, match="times_channels reads CHANNELS"):
        launch(device, kernel()(scale))


def test_a_variant_replaces_only_what_the_kernel_reads(device):
    def negated(value):
        return -value

    assert launch(device, declared.variant(times_channels=negated), CHANNELS=2) == [0, -1, -2]
    with pytest.raises(TypeError, match="times_chanels"):
        launch(device, declared.variant(times_chanels=negated), CHANNELS=2)


def constants_read_by(function):
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, Constant):
            yield name
        elif isinstance(value, FunctionType):
            yield from constants_read_by(value)


def test_each_kernel_declares_the_constants_that_it_reads():
    modules = pkgutil.walk_packages(gpuseg.kernels.__path__, "gpuseg.kernels.")
    values = [value for module in modules for value in vars(importlib.import_module(module.name)).values()]
    kernels = [value for value in values if isinstance(value, Kernel)]
    assert len(kernels) > 50
    assert not [
        (each, name)
        for each in kernels
        for name in constants_read_by(each.function)
        if name not in each.constants
    ]

"""Interleave RGB that lies plane by plane (as in PyTorch) or backwards (as in OpenCV). NumPy is slower."""

from ..rules.team import SPAN, Array, Task, at, place, vectorize


@vectorize()
def from_planes(task: Task, planes: Array, out: Array) -> None:
    p, part, _ = place(task)
    red, green, blue, row = planes[p, 0], planes[p, 1], planes[p, 2], out[p]
    for i in range(part * SPAN, min(part * SPAN + SPAN, planes.shape[2])):
        row[at(3 * i)], row[at(3 * i + 1)], row[at(3 * i + 2)] = red[at(i)], green[at(i)], blue[at(i)]


@vectorize()
def from_backwards(task: Task, pixels: Array, out: Array) -> None:
    p, part, _ = place(task)
    source, row = pixels[p], out[p]
    for i in range(part * SPAN, min(part * SPAN + SPAN, pixels.shape[1] // 3)):
        blue, green, red = source[at(3 * i)], source[at(3 * i + 1)], source[at(3 * i + 2)]
        row[at(3 * i)], row[at(3 * i + 1)], row[at(3 * i + 2)] = red, green, blue

"""Label 8-bit grey pixels eight at a time, which a GPU needs to reach its memory bandwidth.

`pixels` and `words` are the chunk as `packed_bytes.as_words` gives it. Each image has `size` pixels, and
`task` is its number of parts.
"""

from cupyx import jit

from ...kernels.definition import kernel
from ...kernels.grey.labelling import threshold_between
from ...kernels.language import LANES, Array, Number, Task, barrier, f64, i32, locate, scratch, u8, u64
from .packed_bytes import byte_of, edge_byte, whole_words


def label_word(word: Number, table: Array) -> Number:
    labels = u64(0)
    for s in jit.range(8, unroll=True):
        labels |= u64(table[byte_of(word, s)]) << u64(8 * s)
    return labels


@kernel(lanes=256)
def label_bytes(
    task: Task,
    pixels: Array,
    words: Array,
    size: int,
    centres: Array,
    n_clusters: Array,
    labels: Array,
    label_words: Array,
) -> None:
    """Label 8-bit pixels with the nearest of each image's `n_clusters` ascending `centres`.

    `labels` is flat like `pixels`, and `label_words` is the same memory as words. Each of the 256 lanes first
    labels one level, which makes a look-up table.
    """
    p, part, lane = locate(task)
    table = scratch(u8, 256)
    label = 0
    for j in range(i32(n_clusters[p]) - 1):
        label += i32(f64(lane) > threshold_between(centres[p, j], centres[p, j + 1]))
    table[lane] = u8(label)
    barrier()
    first, last = whole_words(p, size)
    for i in range(first + part * 2 * LANES + lane, last, task * 2 * LANES):
        word = words[i]
        other = words[min(i + LANES, last - 1)]
        label_words[i] = label_word(word, table)
        if i + LANES < last:
            label_words[i + LANES] = label_word(other, table)
    edge = edge_byte(p, size, lane)
    if part == 0 and edge >= 0:
        labels[edge] = table[i32(pixels[edge])]

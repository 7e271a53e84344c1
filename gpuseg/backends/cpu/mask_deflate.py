"""Compress a mask to a zlib stream of the bytes 0 and 255 (RFC 1950 and 1951), as PNG and TIFF hold it.

A general compressor spends its time on searching for matches and on choosing codes. In a mask the only useful
match repeats the last byte, and one Huffman code suits all. So this takes eight pixels at a step, and looks
their code up. It is several times faster than zlib, and its output is about as small.

A *code* here is some bits and their number, packed as `bits << 8 | number`. The first bit is the lowest.
"""

from functools import cache, reduce
from itertools import groupby

import numpy as np

from ...kernels.definition import kernel
from ...kernels.language import Array, Number, Task, i64, u32, u64, unsigned
from ..selection import backend_named

MAX_MATCH, END_OF_BLOCK, ADLER_MODULUS = 258, 256, 65521
# The extra bits of the symbols 257 to 284, which stand for ever longer matches. 285 is `MAX_MATCH`.
_EXTRA_BITS = [0] * 8 + [bits for bits in range(1, 6) for _ in range(4)]
_CODE_LENGTHS = {0: 2, 255: 2, END_OF_BLOCK: 7, 285: 3} | {257 + i: 6 if i < 19 else 7 for i in range(28)}
# A block's header lists those lengths in a code of its own, whose lengths come in this order.
_HEADER_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1)
_HEADER_LENGTHS = dict.fromkeys((0, 1, 2, 3, 6, 7, 17, 18), 3)

ONES = np.uint64(0x0101010101010101)
GATHER = np.uint64(0x0102040810204080)  # A product with this has each byte's lowest bit in its top byte.
FIRST_BIT = np.array([(i & -i).bit_length() - 1 for i in range(256)], np.int8)  # of those set in a byte
CODE, LEADING, TRAILING, COUNT, POSITION_SUM = range(5)  # the columns of `words`


def _joined(*codes: int) -> int:
    return reduce(lambda a, b: (a >> 8 | b >> 8 << (a & 255)) << 8 | (a & 255) + (b & 255), codes, 0)


def _number(value: int, bits: int) -> int:
    return value << 8 | bits


def _huffman_codes(lengths: dict[int, int]) -> dict[int, int]:
    """The canonical code of each symbol. Deflate sends these with their highest bit first."""
    codes, value, previous = {}, 0, 0
    for length, symbol in sorted((length, symbol) for symbol, length in lengths.items()):
        value <<= length - previous
        codes[symbol] = _number(int(f"{value:0{length}b}"[::-1], 2), length)
        value, previous = value + 1, length
    return codes


@cache
def _tables() -> dict[str, np.ndarray]:
    """The kernel's arguments of these names.

    header : codes.
    literals : the codes of a pixel that is 0, of one that is set, and of the end of the block.
    repeats : (2, MAX_MATCH + 1): for each value, the code that repeats it so many times.
    words : (2, 256, 5): for the value before and eight pixels: how many continue that value, the code of the
        next ones, how many then repeat the last, and the count and summed positions of those the code sets.
    """
    codes, in_header = _huffman_codes(_CODE_LENGTHS), _huffman_codes(_HEADER_LENGTHS)
    literals, distance_one = (codes[0], codes[255]), _number(0, 1)
    # The zlib header; the last block, with its own codes; 286 of those, 2 distances and 18 for the header.
    header = [_number(0x0178, 16), _number(0b101, 3), _number(29, 5), _number(1, 5), _number(14, 4)]
    header += [_number(_HEADER_LENGTHS.get(symbol, 0), 3) for symbol in _HEADER_ORDER]
    unused = [_joined(in_header[18], _number(count - 11, 7)) for count in (138, 116)]  # the bytes 1 to 254
    lengths = [*(_CODE_LENGTHS[symbol] for symbol in range(255, 286)), 1, 1]
    header += [in_header[_CODE_LENGTHS[0]], *unused, *(in_header[length] for length in lengths)]

    matches = [
        _joined(codes[257 + i], _number(extra, bits), distance_one)
        for i, bits in enumerate(_EXTRA_BITS)
        for extra in range(1 << bits)
    ]
    matches[MAX_MATCH - 3] = _joined(codes[285], distance_one)
    repeats = [[0, literal, _joined(literal, literal), *matches] for literal in literals]

    words = np.zeros((2, 256, 5), np.int64)
    for pattern in range(256):
        pixels = [pattern >> i & 1 for i in range(8)]
        runs = [(value, len(list(run))) for value, run in groupby(pixels)]
        for before in (0, 1):
            leading = runs[0][1] * (runs[0][0] == before)
            if own := runs[bool(leading) :]:
                inner = (_joined(literals[value], repeats[value][length - 1]) for value, length in own[:-1])
                trailing = own[-1][1] - 1
                places = [i for i in range(leading, 8 - trailing) if pixels[i]]
                code = _joined(*inner, literals[own[-1][0]])
                words[before, pattern] = code, leading, trailing, len(places), sum(places)
    ends = [*literals, codes[END_OF_BLOCK]]
    return {
        "header": np.array(header),
        "literals": np.array(ends),
        "repeats": np.array(repeats),
        "words": words,
    }


def put(code: Number, bits: Number, filled: Number, out: Array) -> tuple[Number, Number]:
    """Append a code of up to 32 bits. `filled` counts the bits so far, and `bits` has the last word's."""
    bits |= u64(code >> 8) << u64(filled & 31)
    out[unsigned(filled >> 5)] = u32(bits)
    return bits >> u64(((filled & 31) + (code & 255)) & 32), filled + (code & 255)


def next_change(eights: Array, i: Number, uniform: Number) -> Number:
    """The first word from i on that is not `uniform`, or the end. Long runs are crossed in longer steps."""
    if i < len(eights) and eights[unsigned(i)] != uniform:
        return i
    while i + 8 <= len(eights):
        differing = u64(0)
        for j in range(8):
            differing |= u64(eights[unsigned(i + j)] != uniform) << u64(j)
        if differing:
            return i + FIRST_BIT[differing]
        i += 8
    while i < len(eights) and eights[unsigned(i)] == uniform:
        i += 1
    return i


@kernel()
def deflate_mask(
    task: Task,
    pixels: Array,
    eights: Array,
    header: Array,
    literals: Array,
    repeats: Array,
    words: Array,
    out: Array,
    totals: Array,
) -> None:
    """`eights` is a uint64 view of `pixels`. `totals` gets the bits written, and the two sums of Adler-32.

    A word with a byte above 1 ends the kernel, and leaves `totals` as it is. Such a word ends every run, so
    the test for it costs nothing within one.
    """
    bits, filled = u64(0), i64(0)
    for code in header:
        bits, filled = put(code, bits, filled, out)
    value = count = position_sum = done = i64(0)  # The sums are of the set pixels among those that are done.
    while done < len(pixels):
        # The first eight pixels have none before them to repeat, and the last few make no whole word.
        if done < 8 or done >= 8 * len(eights):
            value = i64(pixels[done] != 0)
            bits, filled = put(literals[value], bits, filled, out)
            count, position_sum, done = count + value, position_sum + value * done, done + 1
            continue
        i = 0
        while i < len(eights):
            i = next_change(eights, i + 1, ONES * u64(value))
            is_last = i == len(eights)
            # After the last word, a pattern that differs at once stands in, of which nothing is written.
            word = u64(1 - value) if is_last else eights[unsigned(i)]
            if word & ~ONES:
                return
            pattern = i64((word * GATHER) >> u64(56))
            run = 8 * i + words[value, pattern, LEADING] - done
            count += value * run
            position_sum += value * ((run * (2 * done + run - 1)) >> 1)
            done += run
            while run > MAX_MATCH:
                bits, filled = put(repeats[value, MAX_MATCH], bits, filled, out)
                run -= MAX_MATCH
            bits, filled = put(repeats[value, run], bits, filled, out)
            if not is_last:
                bits, filled = put(words[value, pattern, CODE], bits, filled, out)
                count += words[value, pattern, COUNT]
                position_sum += 8 * i * words[value, pattern, COUNT] + words[value, pattern, POSITION_SUM]
                done, value = 8 * i + 8 - words[value, pattern, TRAILING], pattern >> 7
    bits, filled = put(literals[2], bits, filled, out)
    out[filled >> 5] = u32(bits)
    totals[0], totals[1], totals[2] = filled, count, position_sum


def compress(mask: np.ndarray) -> bytes:
    """Of a contiguous array of under 2^31 bytes, of which all but 0 are the foreground. 1 is fastest."""
    pixels, totals = mask.reshape(-1).view(np.uint8), np.zeros(3, np.int64)
    out = np.empty(len(pixels) // 10 + 32, "<u4")  # No pixel takes more than three bits.
    eights = pixels[: len(pixels) & ~7].view("<u8")
    backend_named("cpu").launch(
        deflate_mask, (1, 1), pixels=pixels, eights=eights, **_tables(), out=out, totals=totals
    )
    (filled, count, position_sum), size = totals.tolist(), len(pixels)
    if not filled:
        return compress(pixels != 0)
    low, high = 1 + 255 * count, size + 255 * (size * count - position_sum)
    checksum = high % ADLER_MODULUS << 16 | low % ADLER_MODULUS
    return out.view(np.uint8)[: -(-filled // 8)].tobytes() + checksum.to_bytes(4, "big")

"""A union-find forest that all the lanes of a GPU grow at once, without locks.

A node is `word * SLOTS + slot`, and its parent lies at `parents[slot, word]`, so that neighbouring lanes read
neighbouring cells. A parent only ever falls, and always to a node of the same set. So any value that a cell
has held leads the right way, and the root of a finished set is its least node, whatever the order of events.
"""

from cupyx import jit

from ...kernels.language import Array, Number

SLOTS = 16
OUTSIDE = -1  # a node without a cell: being the least, it is the root of any set that it joins
SHORTCUTS, STRIDE = 6, 3  # the most that a climb leaves, and the steps between them


def glance(cells: Array, row: Number, column: Number) -> Number:
    """Some value that the cell has held in this launch: other lanes' atomics may be changing it."""
    return cells[row, column]


def parent_of(parents: Array, node: Number) -> Number:
    return OUTSIDE if node == OUTSIDE else glance(parents, node & (SLOTS - 1), node >> 4)


def lower(parents: Array, node: Number, parent: Number) -> Number:
    """Give the node this parent unless it has a lesser one, and return the one that it had."""
    return jit.atomic_min(parents, (node & (SLOTS - 1), node >> 4), parent)


def root_of(parents: Array, node: Number, shorten: Number) -> Number:
    """With `shorten`, the node is pointed at its root, and at a few places on the way there.

    An object's rows make a chain as long as it is tall. Lanes that climb it together use each other's
    shortcuts, which grow fourfold each time, so that they all arrive within a few dozen steps.
    """
    parent = parent_of(parents, node)
    above = parent_of(parents, parent)
    steps = 0
    while above != parent:
        parent = above
        above = parent_of(parents, parent)
        steps += 1
        if shorten and (above == parent or (steps <= SHORTCUTS * STRIDE and steps % STRIDE == 0)):
            lower(parents, node, parent)
    return parent


def unite(parents: Array, one: Number, other: Number) -> None:
    one = root_of(parents, parent_of(parents, one), True)
    other = root_of(parents, parent_of(parents, other), True)
    while one != other:
        greater = max(one, other)
        other = min(one, other)
        one = lower(parents, greater, other)
        if one == greater:
            root_of(parents, greater, True)
            break
        # Another lane gave it a parent first, and that parent is still to be joined.
        one = root_of(parents, one, False)

"""A union-find forest that all the lanes of a GPU update at once, without locks.

Trees are linked by an atomic minimum, as in Komura (2015). A node's number is `word * SLOTS + slot`, and its
parent is stored at `parents[slot, word]`, so that neighbouring lanes read neighbouring cells. A node's parent
only ever decreases, and always to a node of the same set. So a stale value of a cell still leads towards the
root, and the root of a finished set is its smallest node, in whatever order the lanes ran.
"""

from cupyx import jit

from ...kernels.language import Array, Number

SLOTS = 16  # nodes for each word; `node >> 4` is the word, and `node & (SLOTS - 1)` is the slot
OUTSIDE = -1  # This node has no cell. It is the smallest, so it is the root of any set that it joins.
# On its way to a root, `find_root` updates the node's parent at this interval of steps, at most so often.
SHORTCUT_INTERVAL, MAX_SHORTCUTS = 3, 6


def relaxed_load(cells: Array, row: Number, column: Number) -> Number:
    """Read a cell that other lanes' atomics may be changing, and get some value that it has held.

    This is a function so that the tests' emulator can tell such a read from a data race.
    """
    return cells[row, column]


def parent_of(parents: Array, node: Number) -> Number:
    return OUTSIDE if node == OUTSIDE else relaxed_load(parents, node & (SLOTS - 1), node >> 4)


def lower_parent(parents: Array, node: Number, parent: Number) -> Number:
    """Give the node this parent unless it has a smaller one, and return the parent that it had."""
    return jit.atomic_min(parents, (node & (SLOTS - 1), node >> 4), parent)


def find_root(parents: Array, node: Number, compress: Number) -> Number:
    """The root of the node's tree. With `compress`, the node's parent is moved up to that root.

    An object's rows make a chain of nodes as long as the object is tall. So the parent is also moved a few
    times on the way (pointer jumping). Lanes that follow a chain together use each other's shortcuts, which
    grow fourfold each time, and all of them reach the root within a few dozen steps.
    """
    parent = parent_of(parents, node)
    grandparent = parent_of(parents, parent)
    steps = 0
    while grandparent != parent:
        parent = grandparent
        grandparent = parent_of(parents, parent)
        steps += 1
        if compress and (
            grandparent == parent
            or (steps <= MAX_SHORTCUTS * SHORTCUT_INTERVAL and steps % SHORTCUT_INTERVAL == 0)
        ):
            lower_parent(parents, node, parent)
    return parent


def unite(parents: Array, one: Number, other: Number) -> None:
    """Merge the sets of two nodes."""
    one = find_root(parents, parent_of(parents, one), True)
    other = find_root(parents, parent_of(parents, other), True)
    while one != other:
        greater = max(one, other)
        other = min(one, other)
        one = lower_parent(parents, greater, other)
        if one == greater:
            find_root(parents, greater, True)
            break
        # Another lane gave it a parent first, and that parent must still be merged with `other`.
        one = find_root(parents, one, False)

"""Seeded random views and patterns."""

import numpy as np

DTYPES = ["bool", "uint8", "int16", "float16", "float32", "float64", "complex64", "complex128"]


def random_array(rng, shape, dtype=None):
    return rng.integers(0, 200, shape).astype(dtype or rng.choice(DTYPES))


def random_shape(rng):
    return tuple(int(n) for n in rng.choice([1, 2, 3, 4, 6, 7, 12], rng.integers(0, 5)))


def random_view(rng, shape, dtype=None):
    """Of this shape: sliced, stepped, flipped and reordered."""
    steps = rng.choice([1, 1, 1, 2, -1, -3], len(shape))
    order = rng.permutation(len(shape))
    base = random_array(rng, [shape[i] * abs(steps[i]) + 1 for i in order], dtype)
    base = np.asarray(base).transpose(np.argsort(order))
    stepped = base[(*(slice(None, None, step) for step in steps), ...)]
    return stepped[(*(slice(n) for n in shape), ...)]


def grouped(rng, names):
    groups = []
    while names:
        count = rng.integers(1, 4) if rng.random() < 0.4 else 1
        groups.append(names[:count])
        names = names[count:]
        if rng.random() < 0.1:
            groups.append([])
    return groups


def spelled(groups):
    return " ".join(group[0] if len(group) == 1 else f"({' '.join(group)})" for group in groups)


def random_pattern(rng, repeats=False):
    """A pattern, the shape that it fits, and its sizes."""
    extents = {name: int(rng.integers(1, 5)) for name in "abcdef"[: rng.integers(1, 7)]}
    left = grouped(rng, list(extents))
    sizes = {name: extents[name] for group in left for name in group[1:]}
    shape = [int(np.prod([extents[name] for name in group])) for group in left]
    names = list(extents)
    if rng.random() < 0.3:
        at = rng.integers(0, len(left) + 1)
        left.insert(at, ["..."])
        shape[at:at] = [2, 3][: rng.integers(0, 3)]
        names.append("...")
    if repeats:
        names += ["n", "3"]
        sizes["n"] = 2
    right = grouped(rng, [str(name) for name in rng.permutation(names)])
    return f"{spelled(left)} -> {spelled(right)}", tuple(shape), sizes


def damaged(rng, pattern):
    words = pattern.replace("(", "( ").replace(")", " )").split()
    at = rng.integers(0, len(words))
    words[at : at + rng.integers(0, 2)] = [
        rng.choice(["", "a", "z", "(", ")", "...", "2", "1", "->"])
    ]
    return " ".join(words)

"""Random expressions, and what plain NumPy makes of them. Python itself parses the text."""

import operator

import ml_dtypes
import numpy as np

FLOATS = ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
COMPLEX = ["complex64", "complex128"]
TYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEX]
DEFAULTS = {bool: "bool", int: "int64", float: "float32", complex: "complex64"}


def kind_of(dtype):
    return 0 if dtype == "bool" else 1 if dtype in INTEGERS else 2 if dtype in FLOATS else 3


def promote(a, b):
    """Of two values, one of which may be a Python number."""
    if not isinstance(a, Value):
        a, b = b, a
    if not isinstance(b, Value):
        default = DEFAULTS[type(b)]
        if kind_of(default) <= kind_of(a.dtype):
            return a.dtype
        return "complex128" if a.dtype == "float64" else default
    low, high = sorted((a.dtype, b.dtype), key=TYPES.index)
    if kind_of(high) < 2:
        return np.promote_types(low, high).name
    if high in COMPLEX:
        return "complex128" if low == "float64" else high
    pairs = {("float8_e4m3fn", "float8_e5m2"): "float16", ("float16", "bfloat16"): "float32"}
    return pairs.get((low, high), high)


def computed_in(dtype):
    return dtype if dtype not in FLOATS[:4] else "float32"


def rounded(data, dtype):
    if dtype in INTEGERS and data.dtype.kind == "f":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        whole = np.rint(np.nan_to_num(data.astype(np.longdouble)))
        return np.clip(whole, least, most).astype(dtype)
    if "float8" in dtype:
        most = float(ml_dtypes.finfo(dtype).max)
        data = np.clip(data.astype("float64"), -most, most)
    return data.astype(dtype)


def joined(real, imaginary, dtype):
    result = np.empty(np.broadcast(real, imaginary).shape, dtype)
    result.real, result.imag = real, imaginary
    return result


def product(a, b):
    """NumPy's own may fuse."""
    if a.dtype.kind != "c":
        return a * b
    return joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real, a.dtype)


def binary(function, is_reflected=False):
    def method(self, other):
        a, b = (other, self) if is_reflected else (self, other)
        dtype = promote(a, b)
        if function is operator.truediv and kind_of(dtype) < 2:
            dtype = "float32"
        return Value(function(data_of(a, dtype), data_of(b, dtype)), dtype)

    return method


def comparison(function):
    def method(self, other):
        dtype = promote(self, other)
        if all(kind_of(getattr(x, "dtype", DEFAULTS.get(type(x)))) < 2 for x in (self, other)):
            exact = (np.asarray(getattr(x, "data", x)).astype(object) for x in (self, other))
            return Value(np.asarray(function(*exact), bool), "bool")
        return Value(function(data_of(self, dtype), data_of(other, dtype)), "bool")

    return method


def data_of(value, dtype):
    return np.asarray(getattr(value, "data", value)).astype(computed_in(dtype))


class Value:
    """A float of fewer than 32 bits is held in float32, and is not yet rounded."""

    def __init__(self, data, dtype):
        self.data, self.dtype = np.asarray(data).astype(computed_in(dtype)), dtype

    __add__, __radd__ = binary(operator.add), binary(operator.add, True)
    __sub__, __rsub__ = binary(operator.sub), binary(operator.sub, True)
    __mul__, __rmul__ = binary(product), binary(product, True)
    __truediv__, __rtruediv__ = binary(operator.truediv), binary(operator.truediv, True)
    __and__, __or__ = binary(operator.and_), binary(operator.or_)
    __lt__, __le__ = comparison(operator.lt), comparison(operator.le)
    __gt__, __ge__ = comparison(operator.gt), comparison(operator.ge)
    __eq__, __ne__ = comparison(operator.eq), comparison(operator.ne)
    __hash__ = None

    def __neg__(self):
        return Value(-self.data, self.dtype)

    def __invert__(self):
        return Value(~self.data, self.dtype)

    def __abs__(self):
        return Value(abs(self.data), self.dtype)


def where(condition, a, b):
    dtype = promote(a, b)
    return Value(np.where(condition.data, data_of(a, dtype), data_of(b, dtype)), dtype)


def sqrt(a):
    dtype = a.dtype if a.dtype in FLOATS else "float32"
    return Value(np.sqrt(data_of(a, dtype)), dtype)


FUNCTIONS = {
    "where": where,
    "sqrt": sqrt,
    "conj": lambda a: Value(np.conj(a.data), a.dtype),
    "minimum": binary(lambda a, b: np.where((a < b) | (a != a), a, b)),
    "maximum": binary(lambda a, b: np.where((a > b) | (a != a), a, b)),
    "inf": float("inf"),
    **{name: lambda a, name=name: Value(rounded(a.data, name), name) for name in TYPES},
}


def reference(text, inputs, dtype=None):
    values = {
        name: Value(x, x.dtype.name) if isinstance(x, np.ndarray) else x
        for name, x in inputs.items()
    }
    with np.errstate(all="ignore"):
        result = eval(text, FUNCTIONS | values)
        return rounded(result.data, dtype or result.dtype)


class Writer:
    """Writes one expression. Each operation has an array among its operands."""

    def __init__(self, rng, types):
        self.rng, self.types, self.dtypes, self.numbers = rng, types, {}, {}
        self.is_complex = any(each in COMPLEX for each in types)

    def array(self, types):
        known = [name for name, dtype in self.dtypes.items() if dtype in types]
        if known and (len(self.dtypes) >= 5 or self.rng.random() < 0.3):
            return self.rng.choice(known)
        name = f"a{len(self.dtypes)}"
        self.dtypes[name] = self.rng.choice(types)
        return name

    def number(self):
        value = self.rng.choice([2, 3, 100, 0.1, 2.5, -1.25, *[0.5j] * self.is_complex])
        if self.rng.random() < 0.5:
            return repr(value)
        self.numbers[f"n{len(self.numbers)}"] = value
        return f"n{len(self.numbers) - 1}"

    def truth(self, depth):
        if depth <= 0 or self.is_complex:
            return self.array(["bool"])
        return self.rng.choice(
            [
                lambda: f"({self.value(depth - 1)} {self.rng.choice(COMPARISONS)} {self.other(0)})",
                lambda: f"({self.truth(depth - 1)} {self.rng.choice('&|')} ~{self.truth(0)})",
            ]
        )()

    def other(self, depth):
        return self.number() if self.rng.random() < 0.3 else self.value(depth)

    def value(self, depth):
        if depth <= 0:
            return self.array(self.types)
        rng, below = self.rng, depth - 1
        forms = [
            lambda: f"({self.value(below)} {rng.choice('+-*')} {self.other(below)})",
            lambda: f"({self.other(below)} - {self.value(0)} * {self.value(below)})",
            lambda: f"-{self.value(below)}",
            lambda: f"conj({self.value(below)})",
            lambda: f"where({self.truth(below)}, {self.value(below)}, {self.other(below)})",
        ]
        if not self.is_complex:
            forms += [
                lambda: f"({self.value(below)} / {self.other(below)})",
                lambda: f"{rng.choice(['abs', 'sqrt', *self.types])}({self.value(below)})",
                lambda: f"m{rng.choice(['in', 'ax'])}imum({self.value(below)}, {self.value(0)})",
            ]
        return rng.choice(forms)()


COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


def random_values(rng, dtype, count):
    numbers = np.random.default_rng(rng.getrandbits(32))
    if kind_of(dtype) < 2:
        most = 2 if dtype == "bool" else rng.choice([8, 2**62])
        return numbers.integers(0 if dtype == "bool" else -most, most, count).astype(dtype)
    if dtype in COMPLEX:
        return joined(*numbers.normal(0, 3, (2, count)), dtype)
    values = numbers.normal(0, 3, count)
    values[numbers.integers(0, count, 4)] = [
        0.0,
        -0.0,
        1e3 if "float8" in dtype else np.inf,
        np.nan,
    ]
    return values.astype(dtype)


def random_view(rng, shape, dtype, may_flip=True):
    """Returns its memory and itself. The memory has guard elements around it and in its gaps."""
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.6 else range(len(shape))
    steps = [rng.choice([1, 1, 1, 1, 2, -1 if may_flip else 1]) for _ in shape]
    whole = [shape[axis] * abs(steps[axis]) + rng.choice([0, 0, 0, 3]) for axis in order]
    start, size = rng.choice([32, 32, 33]), int(np.prod(whole))
    memory = random_values(rng, dtype, start + size + 32)
    view = memory[start : start + size].reshape(whole).transpose(np.argsort(list(order)))
    view = view[(*(slice(None, None, step) for step in steps), ...)]
    return memory, view[(*(slice(extent) for extent in shape), ...)]


def random_case(rng, types=TYPES[1:], may_flip=True):
    """The text, and its inputs."""
    writer = Writer(rng, rng.sample(types, rng.choice([1, 1, 2, 3])))
    text = writer.value(rng.randint(1, 3)) if rng.random() < 0.9 else writer.truth(2)
    extents = rng.choice([(1, 2, 3, 5), (8, 16, 33), (7, 64, 130)])
    shape = [rng.choice(extents) for _ in range(rng.randint(0, 2 if 130 in extents else 3))]
    arrays = {}
    for name, dtype in writer.dtypes.items():
        own = [1 if rng.random() < 0.2 else extent for extent in shape][rng.choice([0, 0, 0, 1]) :]
        arrays[name] = random_view(rng, own, dtype, may_flip)[1]
    return text, arrays | writer.numbers


def assert_same(actual, expected, message=""):
    """To the bit, but for a NaN's. A real factor may leave another sign on a complex zero."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), message
    if expected.dtype.name in FLOATS:
        actual, expected = actual.astype("float64"), expected.astype("float64")
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), message
    if expected.dtype.kind == "c":
        actual, expected = (np.where(np.isfinite(expected), x, 0) for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected, message)

"""Python has every field of a request. tests/surfaces checks the other surfaces."""

import re
from pathlib import Path

from permuted import _native, _options

SCHEMA = Path(__file__).parents[3] / "proto/permuted/v1/kernel_service.proto"
# The arrays and the order give these, so they are no options.
DESCRIBED = {"dtype", "shape", "axes", "pattern", "sizes", "list_length", "pages"}
# A complex number gives these.
DESCRIBED |= {"scale_imaginary", "beta_imaginary"}
DESCRIBED |= {
    f"{side}_{fact}"
    for side in ("source", "destination")
    for fact in ("strides", "alignment", "layout")
}


def test_each_field_is_an_option_or_comes_from_the_arrays():
    problem = re.search(r"^message Problem \{.*?^\}", SCHEMA.read_text(), re.DOTALL | re.MULTILINE)
    fields = set(re.findall(r"^  \w[^=\n]* (\w+) = \d+;", problem[0], re.MULTILINE))
    options = {field for _, field in _native.PLAIN_OPTIONS + _native.FACTOR_OPTIONS}
    assert fields == options | DESCRIBED
    assert fields <= set(dir(_native.Permutation))


def test_type_checkers_know_each_option():
    assert set(_options.Options.__annotations__) == set(_options.NAMES)

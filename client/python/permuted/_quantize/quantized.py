"""The result of quantize, and the forms in which its callers pass a request on."""

import dataclasses
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from permuted._frameworks.instances import is_instance

PARTS = ("data", "scales", "data_t", "scales_t", "tensor_scale", "maximum")
FOUR_BIT_RECIPES = ("mxfp4", "nvfp4")
RECIPES_WITH_ONE_MAXIMUM = ("fp8_tensor", "nvfp4")
NO_GRADIENT = (
    "quantize and dequantize have no gradient, but one is asked for. Give them arrays that need "
    "none, by detach() or stop_gradient, or call them in a function that defines its own gradient"
)
# These differ only in their strides, which an array carries itself.
_STRIDED_LAYOUTS = ("plain", "column_major", "column_major_padded")


@dataclasses.dataclass(frozen=True, eq=False)
class Quantized:
    """The parts of a quantised array. Those that it lacks are None.

    Make one yourself to dequantise parts from elsewhere, or to pass as `out`. NumPy and CuPy have
    no types for codes, so there they are uint8. In PyTorch and JAX it is a pytree, whose leaves are
    its parts.
    """

    __module__ = "permuted"  # Pickles store this name.

    recipe: str
    data: Any = None  # (batch.., M, K), in blocks along K. 4-bit codes lie two to a byte.
    scales: Any = None
    data_t: Any = None  # (batch.., K, M), in blocks along M.
    scales_t: Any = None
    tensor_scale: Any = None  # For nvfp4: it multiplies all scales.
    maximum: Any = None  # The largest magnitude, where the recipe found it.
    scale_layout: str = "plain"
    element_dtype: Any = None  # Needed only for e5m2 codes that are held as uint8.
    dtype: Any = "float32"  # Of the array that was quantised,
    shape: Sequence[int] | None = None  # and its shape. Only an odd count of nibbles needs it.

    @property
    def device(self) -> Any:
        """That of its codes."""
        return (self.data_t if self.data is None else self.data).device

    def to(self, device: Any, non_blocking: bool = False) -> "Quantized":
        """For PyTorch: the same on another device. Its parts keep their types and strides."""
        check_tensors("to", self)
        import permuted._torch.parts as for_torch

        moved = {n: for_torch.moved(x, device, non_blocking) for n, x in parts_of(self).items()}
        return dataclasses.replace(self, **moved)

    def cpu(self) -> "Quantized":
        """As `to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> "Quantized":
        """As `to("cuda")`, or to the GPU with this number."""
        return self.to("cuda" if device is None else device, non_blocking)


def check_tensors(call: str, quantized: Quantized) -> None:
    for name, part in parts_of(quantized).items():
        if not is_instance(part, "torch", "Tensor"):
            kind = type(part).__name__
            raise TypeError(f"{call} is for PyTorch's tensors, but {name} is of the type {kind}")


def parts_of(quantized: Quantized | None) -> dict[str, Any]:
    """Those that it has."""
    if quantized is None:
        return {}
    # With `:=` in a comprehension, some releases of torch.compile cannot trace this.
    return {
        name: getattr(quantized, name) for name in PARTS if getattr(quantized, name) is not None
    }


def filler_of(quantized: Quantized, names: Sequence[str]) -> Callable[[Sequence[Any]], Quantized]:
    """It gives a copy with these parts, much sooner than dataclasses.replace."""
    fields, places = vars(quantized), list(enumerate(names))

    def fill(parts: Sequence[Any]) -> Quantized:
        made, own = object.__new__(Quantized), fields.copy()
        for place, name in places:
            own[name] = parts[place]
        object.__setattr__(made, "__dict__", own)
        return made

    return fill


def supplied_parts(out: Quantized | None, names: Container[str]) -> dict[str, Any]:
    """Refuses a part that would not be written, since it would then look like a result."""
    supplied = parts_of(out)
    for name in supplied:
        if name not in names:
            raise ValueError(f"out.{name}: this recipe and these options write no such part")
    return supplied


class Recipe(NamedTuple):
    """With its options. The names are those of the library's Quantization."""

    recipe: str
    rows: bool
    columns: bool
    power_of_two: bool
    element_dtype: str
    scale_layout: str
    rounding: str

    def check_types(self) -> None:
        for name in ("recipe", "scale_layout", "rounding"):
            if not isinstance(getattr(self, name), str):
                raise TypeError(f"{name}: {getattr(self, name)!r} must be a string")

    def agreed_with(self, out: Quantized) -> "Recipe":
        """Once it is written, `out` must still describe its parts."""
        if not isinstance(out, Quantized):
            raise TypeError(f"out: it must be a permuted.Quantized, not a {type(out).__name__}")
        if out.recipe != self.recipe:
            raise ValueError(f"out: it is for {out.recipe!r}, but the recipe is {self.recipe!r}")
        codes = out.data if out.data is not None else out.data_t
        own_element = _element_of(out, codes)
        element, layout = self.element_dtype or own_element, self.scale_layout or out.scale_layout
        if codes is not None and element.endswith("e5m2") != own_element.endswith("e5m2"):
            raise TypeError(f"out: its element_dtype must be {element}, as the call's is")
        has_scales = out.scales is not None or out.scales_t is not None
        are_alike = layout in _STRIDED_LAYOUTS and out.scale_layout in _STRIDED_LAYOUTS
        if has_scales and layout != out.scale_layout and not are_alike:
            raise ValueError(
                f"out: its scale_layout is {out.scale_layout}, but the call's {layout}"
            )
        return self._replace(element_dtype=element, scale_layout=layout)

    def result(self, parts: dict[str, Any], dtype: str, shape: Sequence[int]) -> Quantized:
        return Quantized(
            self.recipe,
            **parts,
            scale_layout=self.scale_layout or "plain",
            element_dtype=self.element_dtype or None,
            dtype=dtype,
            shape=tuple(shape),
        )


def _element_of(quantized: Quantized, codes: Any) -> str:
    """The type that is stated, or else that of the codes."""
    if quantized.element_dtype is not None:
        return str(getattr(quantized.element_dtype, "__name__", quantized.element_dtype))
    return "float8_e5m2" if str(getattr(codes, "dtype", "")).endswith("float8_e5m2") else ""


class Stored(NamedTuple):
    """What dequantize reads of a Quantized."""

    recipe: Recipe
    shape: Sequence[int]
    codes: Any
    scales: Any
    tensor_scale: Any

    @staticmethod
    def of(quantized: Quantized) -> "Stored":
        rows = quantized.data is not None
        codes = quantized.data if rows else quantized.data_t
        if not hasattr(codes, "shape") or len(codes.shape) < 2:
            raise ValueError("data: either it or data_t must be an array with two axes or more")
        *batch, lines, length = codes.shape
        length = 2 * length if quantized.recipe in FOUR_BIT_RECIPES else length
        shape = [*batch, lines, length] if rows else [*batch, length, lines]
        layout = quantized.scale_layout
        # The fp8 recipes have such scales only as powers of two, and else it makes no difference.
        is_power = layout == "packed_int32" and str(quantized.recipe).startswith("fp8")
        element = _element_of(quantized, codes)
        recipe = Recipe(quantized.recipe, rows, not rows, is_power, element, layout, "")
        recipe.check_types()
        scales = quantized.scales if rows else quantized.scales_t
        given_shape = shape if quantized.shape is None else quantized.shape
        return Stored(recipe, given_shape, codes, scales, quantized.tensor_scale)

    def parts(self) -> dict[str, Any]:
        codes, scales = PARTS[:2] if self.recipe.rows else PARTS[2:4]
        return {codes: self.codes, scales: self.scales, "tensor_scale": self.tensor_scale}

    def parts_to_read(self, names: Container[str]) -> dict[str, Any]:
        """`names` are those that the recipe has."""
        for name, array in self.parts().items():
            if (array is None) == (name in names):
                rule = "needs it" if array is None else "has none"
                raise ValueError(f"{name}: {self.recipe.recipe} {rule}")
        return {name: array for name, array in self.parts().items() if array is not None}

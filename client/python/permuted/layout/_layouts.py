# The parameters have pycute's names, since its users may pass them by keyword.
from collections.abc import Iterator
from typing import Any

from permuted import _native
from permuted._symbols import is_compiling
from permuted.layout._tuples import (
    IntTuple,
    crd2idx,
    has_none,
    is_tuple,
    plain,
    prefix_product,
    product,
    slice_,
)

_LARGEST_PICTURE = 1 << 13  # Cells. More would only slow a notebook down.


class LayoutBase:
    def size(self) -> int:
        raise NotImplementedError

    def _lowered(self) -> _native.ComposedLayout:
        raise NotImplementedError

    def cosize(self) -> int:
        """The extent that is touched."""
        return self._lowered().cosize()

    def to_svg(self, element_bits: int = 16) -> str:
        """The first mode runs down and the others across, coloured by bank of shared memory."""
        return self._lowered().to_svg(element_bits)

    def _repr_svg_(self) -> str | None:
        return self.to_svg() if self.size() <= _LARGEST_PICTURE else None


def is_layout(x: object) -> bool:
    """As in pycute, a Swizzle alone is none."""
    return isinstance(x, LayoutBase) and not isinstance(x, Swizzle)


class Layout(LayoutBase):
    """shape:stride. With no stride it is dense, with the first mode contiguous."""

    def __init__(self, _shape: IntTuple, _stride: IntTuple = None) -> None:
        self.shape = plain(_shape)
        self.stride = prefix_product(self.shape) if _stride is None else plain(_stride)
        # torch.compile cannot trace this check. The call that takes the layout makes it again.
        if not is_compiling():
            self._plain()

    def _plain(self) -> _native.Layout:
        return _native.Layout(self.shape, self.stride)

    def _lowered(self) -> _native.ComposedLayout:
        return _native.ComposedLayout(self._plain())

    def size(self) -> int:
        return product(self.shape)

    def __call__(self, *args: IntTuple) -> Any:
        """The offset of a coordinate or, if it holds None, the layout of those modes."""
        crd = args[0] if len(args) == 1 else args
        if has_none(crd):
            return Layout(slice_(crd, self.shape), slice_(crd, self.stride))
        return crd2idx(crd, self.shape, self.stride)

    def __len__(self) -> int:
        return len(self.shape) if is_tuple(self.shape) else 1

    def __getitem__(self, i: int | slice) -> "Layout":
        if is_tuple(self.shape):
            return Layout(self.shape[i], self.stride[i])
        if i not in (0, -1):
            raise IndexError(f"mode {i} is out of range at rank 1")
        return self

    def __iter__(self) -> Iterator["Layout"]:
        return (self[i] for i in range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and (self.shape, self.stride) == (
            other.shape,
            other.stride,
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.stride))

    def __str__(self) -> str:
        return f"{self.shape}:{self.stride}"

    def __repr__(self) -> str:
        return f"Layout({self.shape},{self.stride})"


def shiftr(a: int, s: int) -> int:
    return a >> s if s >= 0 else a << -s


def shiftl(a: int, s: int) -> int:
    return shiftr(a, -s)


class Swizzle(LayoutBase):
    """XORs `bits` bits of an offset into those `shift` lower, above `base` bits that stay.

    It acts on the offsets that it is given: elements, in a ComposedLayout.
    """

    def __init__(self, bits: int, base: int, shift: int) -> None:
        self.bits, self.base, self.shift = bits, base, shift = plain((bits, base, shift))
        if not is_compiling():
            self._plain()
        # The field that is read, and the one that is changed.
        self.yyy_msk = ((1 << bits) - 1) << (base + max(shift, 0))
        self.zzz_msk = shiftr(self.yyy_msk, shift)

    def _plain(self) -> _native.Swizzle:
        return _native.Swizzle(self.bits, self.base, self.shift)

    def _lowered(self) -> _native.ComposedLayout:
        rows = 1 << self.bits
        columns = self.size() // rows
        return ComposedLayout(self, 0, Layout((rows, columns), (columns, 1)))._lowered()

    def size(self) -> int:
        return self._plain().size()

    def bytes_to_elements(self, element_bits: int) -> "Swizzle":
        """For a swizzle of byte offsets, such as TMA's: the same on element offsets."""
        return Swizzle(*self._plain().bytes_to_elements(element_bits).fields)

    def __call__(self, offset: int) -> int:
        return offset ^ shiftr(offset & self.yyy_msk, self.shift)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Swizzle) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.bits, self.base, self.shift))

    def __str__(self) -> str:
        return f"SW_{self.bits}_{self.base}_{self.shift}"

    def __repr__(self) -> str:
        return f"Swizzle({self.bits},{self.base},{self.shift})"


class ComposedLayout(LayoutBase):
    """The coordinate c lies at layoutB(offset + layoutA(c))."""

    def __init__(self, layoutB: Swizzle | Layout, offset: int, layoutA: Layout) -> None:
        self.layoutB, self.offset, self.layoutA = layoutB, plain(offset), layoutA

    def _lowered(self) -> _native.ComposedLayout:
        if not isinstance(self.layoutB, Swizzle | Layout) or not isinstance(self.layoutA, Layout):
            raise TypeError(f"{self!r} must be a Swizzle or a Layout after a Layout")
        return _native.ComposedLayout(self.layoutB._plain(), self.offset, self.layoutA._plain())

    def size(self) -> int:
        return self.layoutA.size()

    def __call__(self, *args: IntTuple) -> Any:
        """The offset of a coordinate or, if it holds None, the layout of those modes."""
        inner = self.layoutA(*args)
        if not isinstance(inner, Layout):
            return self.layoutB(self.offset + inner)
        fixed = crd2idx(
            args[0] if len(args) == 1 else args, self.layoutA.shape, self.layoutA.stride
        )
        return ComposedLayout(self.layoutB, self.offset + fixed, inner)

    def __len__(self) -> int:
        return len(self.layoutA)

    def __getitem__(self, i: int | slice) -> "ComposedLayout":
        return ComposedLayout(self.layoutB, self.offset, self.layoutA[i])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposedLayout) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.layoutB, self.offset, self.layoutA))

    def __str__(self) -> str:
        return f"{self.layoutB} o {self.offset} o {self.layoutA}"

    def __repr__(self) -> str:
        return f"ComposedLayout({self.layoutB!r},{self.offset!r},{self.layoutA!r})"


def plain_from_native(layout: _native.Layout) -> Layout:
    return Layout(layout.shape, layout.stride)


def from_native(layout: _native.ComposedLayout) -> Layout | ComposedLayout:
    outer, inner = layout.outer, plain_from_native(layout.inner)
    if isinstance(outer, _native.Swizzle):
        return ComposedLayout(Swizzle(*outer.fields), layout.offset, inner)
    return (
        inner if outer is None else ComposedLayout(plain_from_native(outer), layout.offset, inner)
    )


def parse(text: str) -> Layout | ComposedLayout:
    """Takes what pycute and C++ CuTe print. The result counts elements."""
    return from_native(_native.parse_layout(text))

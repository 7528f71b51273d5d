// Arrays whose rank the compiler checks, and atomic addition into them.
#pragma once

#include <permuted/device/types.cuh>

// A reference to a row-major array in the block's shared memory, with a constant shape. Each place
// in the source that says it has an array of its own, which starts uninitialised:
//   auto& tile = PERMUTED_SHARED_ARRAY(float, 32, 33);
#define PERMUTED_SHARED_ARRAY(type, ...)                                                           \
  ([&]() -> auto& {                                                                                \
    PERMUTED_ASSERT_CONSTANT(::permuted::device::detail::product(__VA_ARGS__),                     \
                             "PERMUTED_SHARED_ARRAY takes a type and extents that are constants"); \
    __shared__ ::permuted::device::SharedArray<type, __VA_ARGS__> permuted_array;                  \
    return permuted_array;                                                                         \
  }())

namespace permuted::device {

// An index of several dimensions, outermost first: tuple(row, column).
template <U32 kRank>
struct Tuple {
  I64 items[kRank];
};

template <class... Integers>
PERMUTED_INLINE constexpr Tuple<sizeof...(Integers)> tuple(Integers... items) {
  static_assert((detail::kIsInteger<Integers> && ...), "tuple takes integers");
  return {{static_cast<I64>(items)...}};
}

namespace detail {

template <class... Extents>
PERMUTED_INLINE constexpr I64 product(Extents... extents) {
  return (I64{1} * ... * extents);
}

}  // namespace detail

template <class T, I64... kExtents>
struct SharedArray {
  using Element = T;
  static constexpr U32 kRank = sizeof...(kExtents);
  static constexpr bool kHasShape = kRank > 0 && ((kExtents > 0) && ...);
  static_assert(kHasShape, "PERMUTED_SHARED_ARRAY takes one or more extents above zero");

  template <class... Indices>
  PERMUTED_INLINE T& operator()(Indices... indices) {
    return (*this)[tuple(indices...)];
  }

  PERMUTED_INLINE T& operator[](I64 index) { return (*this)(index); }

  template <U32 kGiven>
  PERMUTED_INLINE T& operator[](Tuple<kGiven> index) {
    static_assert(kGiven == kRank, "a shared array takes one index for each of its dimensions");
    int offset = 0;
    U32 axis = 0;
    ((offset = offset * static_cast<int>(kExtents) + static_cast<int>(index.items[axis++])), ...);
    return data[offset];
  }

  T data[kHasShape ? (I64{1} * ... * kExtents) : 1];
};

// Row-major memory that lies elsewhere: view(pointer, rows, columns).
template <class T, U32 kViewRank>
struct ArrayView {
  using Element = T;
  static constexpr U32 kRank = kViewRank;

  template <class... Indices>
  PERMUTED_INLINE T& operator()(Indices... indices) const {
    return (*this)[tuple(indices...)];
  }

  PERMUTED_INLINE T& operator[](I64 index) const { return (*this)(index); }

  template <U32 kGiven>
  PERMUTED_INLINE T& operator[](Tuple<kGiven> index) const {
    static_assert(kGiven == kRank, "a view takes one index for each of its dimensions");
    I64 offset = 0;
    PERMUTED_UNROLL
    for (U32 axis = 0; axis < kGiven; ++axis)
      offset = offset * shape.items[axis] + index.items[axis];
    return data[offset];
  }

  T* data;
  Tuple<kRank> shape;
};

template <class T, class... Extents>
PERMUTED_INLINE ArrayView<T, sizeof...(Extents)> view(T* data, Extents... extents) {
  return {data, tuple(extents...)};
}

namespace shared {

// The shared memory that the launch asked for. It is aligned for any swizzle.
PERMUTED_INLINE Byte* dynamic_memory() { return hardware::dynamic_shared_memory(); }

}  // namespace shared

namespace detail {

// The number of dimensions of an array or an index. Zero for anything else.
template <class T>
constexpr U32 kRankOf = kIsInteger<T> ? 1 : 0;
template <U32 kRank>
constexpr U32 kRankOf<Tuple<kRank>> = kRank;
template <class T, U32 kRank>
constexpr U32 kRankOf<ArrayView<T, kRank>> = kRank;
template <class T, I64... kExtents>
constexpr U32 kRankOf<SharedArray<T, kExtents...>> = sizeof...(kExtents);

}  // namespace detail

namespace atomic {

// Adds to array[index] in relaxed order, and returns what it held. The array is a shared array, a
// view or a pointer.
template <class Array, class Index, class Value>
PERMUTED_INLINE auto add(const Array& array, Index index, Value value) {
  using T = typename Array::Element;
  constexpr bool kHasRank = detail::kRankOf<Index> == Array::kRank;
  constexpr bool kHasType =
      detail::kIsOneOf<T, int, U32, long, unsigned long, I64, U64, float, double> &&
      (detail::kIsInteger<Value> || detail::kIsSame<Value, T>);
  static_assert(kHasRank,
                "atomic::add takes an integer index for one dimension, or a tuple with "
                "an integer for each");
  static_assert(kHasType,
                "atomic::add takes an array of 32- or 64-bit numbers, and an integer or "
                "a value of that type");
  if constexpr (!kHasRank || !kHasType) {
    return T{};
  } else if constexpr (detail::kIsInteger<Index>) {
    return add(array, tuple(index), value);
  } else {
    return hardware::atomic_add(&const_cast<Array&>(array)[index], static_cast<T>(value));
  }
}

template <class T, class Index, class Value>
PERMUTED_INLINE T add(T* array, Index index, Value value) {
  return add(view(array, 0), index, value);
}

}  // namespace atomic
}  // namespace permuted::device

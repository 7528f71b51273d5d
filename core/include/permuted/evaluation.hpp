#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace permuted {

/// Arithmetic over arrays of any layouts, in one pass. docs/evaluate.md has the rules.
///
/// A launch takes one pointer for each input that is an array, in the order of `inputs`. Each
/// addresses the element at index zero, also when strides are negative. The destination may be the
/// very view that an input is, but may overlap none in any other way.
struct Evaluation {
  /// What a name in the expression stands for: an array, or a number.
  struct Input {
    std::string name{};

    /// For an array. The arrays broadcast as in NumPy.
    std::string dtype{};
    std::vector<std::int64_t> shape{};
    /// In elements; zero and negative ones are allowed. Empty means dense.
    std::vector<std::int64_t> strides{};
    /// A power of two that divides its pointer, in bytes. Zero means a fresh allocation (256).
    std::int64_t alignment = 0;

    /// For a number, set one of these. A complex number has a `value` and an `imaginary`. No
    /// number is compiled in, so a new one needs no new kernel.
    std::optional<double> value{};
    std::optional<double> imaginary{};
    std::optional<std::int64_t> integer{};
    std::optional<bool> boolean{};
  };

  /// Such as "x * (1 + scale) + shift".
  std::string expression{};
  std::vector<Input> inputs{};

  /// Of the result. Empty means the type that the expression has.
  std::string destination_dtype{};
  /// Of the result. Empty means the shape that the arrays broadcast to.
  std::vector<std::int64_t> shape{};
  /// As for an Input.
  std::vector<std::int64_t> destination_strides{};
  std::int64_t destination_alignment = 0;
};

}  // namespace permuted

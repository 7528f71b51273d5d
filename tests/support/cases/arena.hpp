// The plain loop that says what a problem with stages should give.
#pragma once

#include "tests/support/cases/numbers.hpp"
#include "tests/support/cases/problems.hpp"

namespace permuted::test {

// Shapes of these sizes hold telling numbers. The first reaches every tie between two floats.
constexpr Int kTellingValues = 65536;
constexpr Int kFewTellingValues = 8192;

inline Int bytes_of(const std::string& dtype) {
  return dtype.empty() ? 1 : parse_dtype(dtype).bytes;
}

using Parts = std::array<Number, 2>;  // The real one, and the imaginary one.

// All of a problem's tensors in one piece of memory, with guard bytes between them.
class Arena {
 public:
  explicit Arena(const Permutation& permutation);

  std::span<std::byte> memory() {
    return {storage_.data() + skip_, storage_.size() - kFullAlignment};
  }
  // For a copy of the memory that starts at `base`.
  [[nodiscard]] Pointers pointers(void* base) const;
  Pointers pointers() { return pointers(memory().data()); }

  // From the lowest byte of the first such tensor to the highest of the last.
  std::span<std::byte> sources() {
    return memory().subspan(sources_.front().low, sources_.back().high - sources_.front().low);
  }
  std::span<std::byte> destinations() {
    return memory().subspan(destinations_.front().low,
                            destinations_.back().high - destinations_.front().low);
  }

  std::span<std::byte> factor_bytes(std::size_t number) {
    return memory().subspan(operands_[number].low, operands_[number].high - operands_[number].low);
  }

  // Empty if the memory holds the result, and is otherwise unchanged.
  std::string mismatch();

 private:
  struct Place {
    Int origin = 0;
    Int low = 0;
    Int high = 0;
    std::vector<Int> strides;  // In bytes.
  };

  Place add(const std::vector<Int>& shape, const std::vector<Int>& strides,
            const std::string& dtype, Int alignment = 0);
  void fill_operands(Random& random);
  [[nodiscard]] Int page_index(const Place& place, const std::string& dtype, Int position) const;
  [[nodiscard]] double factor(const Operand& operand, const Place& place,
                              const std::vector<Int>& index, double otherwise) const;
  [[nodiscard]] Parts compute(const std::vector<Int>& index, Parts value,
                              const std::byte* old) const;
  bool write_if_whole(const std::vector<Int>& index, Number value, std::byte* to) const;
  void convert(const std::vector<Int>& index, const std::byte* from, std::byte* to) const;
  [[nodiscard]] std::vector<Int> in_result(const std::vector<Int>& target) const;
  void expect_element(std::size_t tensor, std::vector<Int> index);

  Permutation given_;
  std::string to_;
  std::vector<Int> logical_;
  std::vector<Int> result_;
  Int end_ = 0;
  std::vector<Place> sources_;
  std::vector<Place> destinations_;
  std::array<Place, 4> operands_;
  std::vector<std::byte> storage_;
  std::size_t skip_ = 0;
  std::vector<std::byte> expected_;
};

}  // namespace permuted::test

#include "sample_values.hpp"

#include <cstring>
#include <random>

#include "client/python/native/accelerate/operators/operator.hpp"

namespace permuted::python {
namespace {

using Bits = std::uint64_t;

constexpr std::array<Bits, 8> kLowerBits{0, 1, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x8000, 0x8001};
constexpr Int kSpecialElements = 8 * 8 * 8;

class SampleValues {
 public:
  SampleValues(const ElementType& type, std::size_t position)
      : type_(type),
        position_(position),
        random_(position),
        sign_(Bits{1} << (8 * std::min<Int>(type.bytes, 8) - 1)),
        unit_(Bits{1} << type.mantissa_bits) {}

  Bits at(Int index) {
    const Int block = index / kSampleBlock;
    // Any byte but zero is true.
    if (type_.kind == ElementType::kBool) return random_() % 2 * (block == 0 ? 1 : random_() % 256);
    if (block > 0 && type_.bytes <= 4) return swept(index, block - 1);
    if (block > 0 || type_.kind != ElementType::kFloat) return random_();
    return index < kSampleBlock - kSpecialElements ? ordinary() : special(index);
  }

 private:
  [[nodiscard]] Bits infinity() const { return sign_ - unit_; }

  // From 1/2 to 8, of either sign.
  Bits ordinary() {
    const Bits half = (infinity() / 2 & infinity()) - unit_;
    const Bits bits = random_();
    return (bits & sign_) | (half + bits % (4 * unit_));
  }

  [[nodiscard]] Bits special(Int index) const {
    const std::array<Bits, 8> values{0, sign_,          infinity(),     sign_ | infinity(),
                                     1, infinity() - 1, infinity() + 1, 2 * sign_ - 2};
    return values.at(index >> 3 * (position_ % 3) & 7);
  }

  // An odd multiplier only changes the order.
  [[nodiscard]] Bits swept(Int index, Int round) const {
    const Bits upper = index * (1 + 2 * 20'251 * position_) % kSampleBlock;
    return type_.bytes == 4 ? upper << 16 | kLowerBits.at(round % kLowerBits.size()) : upper;
  }

  const ElementType& type_;
  std::size_t position_;
  std::mt19937_64 random_;
  Bits sign_;
  Bits unit_;  // The lowest bit of a float's exponent.
};

}  // namespace

std::vector<std::byte> sample_memory(const View& view, std::size_t position) {
  std::vector<std::byte> memory(view.span_bytes());
  SampleValues values(*view.type, position);
  const Int elements = elements_of(view);
  const Int row = view.shape.empty() ? 1 : view.shape.back();
  for (Int first = 0; first < elements; first += row) {
    Int offset = 0;
    for (Int axis = std::ssize(view.shape), rest = first; axis-- > 0; rest /= view.shape[axis])
      offset += rest % view.shape[axis] * view.strides[axis];
    for (Int i = 0; i < row; ++i) {
      const Bits bits = values.at(first + i);
      std::memcpy(&memory[offset * view.type->bytes], std::array{bits, ~bits}.data(),
                  view.type->bytes);
      if (row > 1) offset += view.strides.back();
    }
  }
  return memory;
}

}  // namespace permuted::python

#include "core/cpu/host_arithmetic.hpp"

#include <cstring>

#include "core/cpu/vectors/vectors.hpp"
#include "stages/whole_numbers.cuh"

namespace permuted {
namespace {

// The values of one factor along a run. Neighbouring runs mostly have the same ones.
template <class Real>
class FactorRun {
 public:
  FactorRun(const Canonical& problem, OperandId id)
      : id_(id),
        format_(problem.stages.operands[id].format),
        parts_(problem.stages.conversion.parts()),
        number_(static_cast<Real>(problem.values.number_of(id))) {}

  void start(const HostBases& bases, const Tracks& corner, std::span<const Axis> axes) {
    if (format_ == numbers::kNone) return;
    const std::byte* first = bases[id_] + corner[id_];
    if (first == first_ && std::ranges::equal(axes, axes_)) return;
    first_ = first;
    axes_.assign(axes.begin(), axes.end());
    varies_ = std::ranges::any_of(axes, [&](const Axis& axis) { return axis.strides[id_] != 0; });
    if (!varies_) return vectors::row_functions<Real>().decode(format_, first, 1, &number_);
    gather();
  }

  // For the numbers from this position on. A complex element has two.
  [[nodiscard]] vectors::Factors<Real> from(Int position) const {
    return {varies_ ? values_.data() + position : nullptr, number_};
  }

 private:
  void gather() {
    const Int width = bytes_of(format_);
    Box box{{parts_, {0, width}}};
    Int count = parts_;
    for (const Axis& axis : axes_) {
      box.push_back({axis.extent, {axis.strides[id_], count * width}});
      count *= axis.extent;
    }
    if (parts_ == 1) box.erase(box.begin());
    raw_.resize(count * width);
    values_.resize(count);
    copy_box(raw_.data(), first_, box, width);
    vectors::row_functions<Real>().decode(format_, raw_.data(), count, values_.data());
  }

  OperandId id_;
  numbers::Format format_;
  Int parts_;
  Real number_;
  bool varies_ = false;
  const std::byte* first_ = nullptr;
  Box axes_;
  std::vector<std::byte> raw_;
  std::vector<Real> values_;
};

template <class Real>
class ArithmeticIn : public HostArithmetic {
 public:
  explicit ArithmeticIn(const Canonical& problem)
      : problem_(problem),
        conversion_(problem.stages.conversion),
        has_factors_(problem.stages.has_factors()),
        scales_(problem, kScale),
        biases_(problem, kBias) {}

  void start_run(const HostBases& bases, const Tracks& corner,
                 std::span<const Axis> axes) override {
    scales_.start(bases, corner, axes);
    biases_.start(bases, corner, axes);
  }

  void convert(Int position, Int count, const std::byte* from, const std::byte* previous,
               std::byte* to) override {
    position *= conversion_.parts();
    count *= conversion_.parts();
    rows_.decode(conversion_.from, from, count, values_.data());
    for (Int i = 1; conversion_.conjugates && i < count; i += 2) values_[i] = -values_[i];
    if (conversion_.accumulates) rows_.decode(conversion_.to, previous, count, old_.data());
    const bool has_whole_sums =
        has_factors_ && needs_whole_numbers(conversion_.from, conversion_.to);
    if (has_whole_sums) find_whole_sums(position, count, from, previous);
    if (conversion_.has_complex_factors) {
      multiply_complex(scales_.from(position), count);
    } else if (has_factors_) {
      rows_.multiply_add(values_.data(), scales_.from(position), biases_.from(position), count,
                         values_.data());
      const vectors::Factors<Real> beta{.number = static_cast<Real>(problem_.further.beta)};
      if (conversion_.accumulates)
        rows_.multiply_add(old_.data(), beta, {values_.data()}, count, values_.data());
    }
    if (conversion_.truncates) rows_.truncate(values_.data(), count);
    rows_.encode(conversion_.to, conversion_.saturates, values_.data(), count, to);
    const Int bytes = bytes_of(conversion_.to);
    for (Int i = 0; has_whole_sums && i < count; ++i) {
      if (whole_sums_[i]) std::memcpy(to + i * bytes, &*whole_sums_[i], bytes);
    }
  }

 private:
  using Row = std::array<Real, 2 * kMaxCount>;

  void find_whole_sums(Int position, Int count, const std::byte* from, const std::byte* previous) {
    using numbers::MaybeWhole;
    whole_sums_.assign(count, std::nullopt);
    for (Int i = 0; i < count; ++i) {
      const auto element = [&](numbers::Format format, const std::byte* row) {
        numbers::Word bits = 0;
        std::memcpy(&bits, row + i * bytes_of(format), bytes_of(format));
        return MaybeWhole::of(format, bits, values_[i]);
      };
      const auto factor = [&](const FactorRun<Real>& run) {
        const auto [row, number] = run.from(position + i);
        return MaybeWhole::of(row != nullptr ? *row : number);
      };
      MaybeWhole sum = element(conversion_.from, from).times_plus(factor(scales_), factor(biases_));
      if (conversion_.accumulates)
        sum = element(conversion_.to, previous)
                  .times_plus(MaybeWhole::of(problem_.further.beta), sum);
      if (sum.is_whole) whole_sums_[i] = sum.narrowed(conversion_.to, conversion_.saturates);
    }
  }

  // values_ = factor * row + addends, with the roundings of numbers::multiply_add.
  void add_products(vectors::Factors<Real> real, double imaginary, const Row& row,
                    vectors::Factors<Real> addends, Int count) {
    for (Int i = 0; i < count; i += 2) {
      turned_[i] = -row[i + 1];
      turned_[i + 1] = row[i];
    }
    rows_.multiply_add(turned_.data(), {.number = static_cast<Real>(imaginary)}, addends, count,
                       turned_.data());
    rows_.multiply_add(row.data(), real, {turned_.data()}, count, values_.data());
  }

  void multiply_complex(vectors::Factors<Real> scales, Int count) {
    const FurtherValues& further = problem_.further;
    add_products(scales, further.scale_imaginary, values_, biases_.from(0), count);
    if (conversion_.accumulates)
      add_products({.number = static_cast<Real>(further.beta)}, further.beta_imaginary, old_,
                   {values_.data()}, count);
  }

  const Canonical& problem_;
  const Conversion& conversion_;
  const vectors::RowFunctions<Real>& rows_ = vectors::row_functions<Real>();
  bool has_factors_;
  FactorRun<Real> scales_;
  FactorRun<Real> biases_;
  std::vector<std::optional<numbers::Word>> whole_sums_;
  alignas(64) Row values_;
  alignas(64) Row old_;
  alignas(64) Row turned_;
};

class WideIntegerCasts : public HostArithmetic {
 public:
  explicit WideIntegerCasts(const Conversion& conversion) : conversion_(conversion) {}

  void start_run(const HostBases&, const Tracks&, std::span<const Axis>) override {}

  void convert(Int /*position*/, Int count, const std::byte* from, const std::byte* /*previous*/,
               std::byte* to) override {
    vectors::cast_wide_integers(conversion_, from, count, to);
  }

 private:
  const Conversion& conversion_;
};

}  // namespace

std::unique_ptr<HostArithmetic> HostArithmetic::of(const Canonical& problem) {
  const Conversion& conversion = problem.stages.conversion;
  if (is_integer(conversion.from) && bytes_of(conversion.from) == 8 &&
      conversion.to != numbers::kFloat64 && !problem.stages.has_factors())
    return std::make_unique<WideIntegerCasts>(conversion);
  if (problem.stages.works_in_double()) return std::make_unique<ArithmeticIn<double>>(problem);
  return std::make_unique<ArithmeticIn<float>>(problem);
}

}  // namespace permuted

#include "core/cpu/host_quantize.hpp"

#include <cstring>
#include <mutex>

#include "core/cpu/host_lines.hpp"
#include "core/cpu/workers.hpp"

namespace permuted {
namespace {

using host_lines::Codec;
using host_lines::Floats;
using host_lines::kLongestStretch;
using host_lines::kStripe;
using host_lines::Lines;
using host_lines::PerBlock;
using host_lines::Stretch;
using host_lines::Stripe;
using host_lines::TurnedValues;
using numbers::HostMath;
using numbers::same_bits;
using quantizing::Element;
using quantizing::Reach;
using quantizing::Scaling;

constexpr Int kElementsPerTask = 256 * kKiB;

class HostQuantizer {
 public:
  HostQuantizer(const QuantizeProblem& problem, const Addresses& pointers,
                const ProgressSink& progress)
      : scheme_(problem.scheme),
        matrices_(matrices_of(problem)),
        arguments_(arguments_at(problem, matrices_, pointers)),
        progress_(progress),
        blocks_(vectors::block_functions(scheme_.rule, scheme_.block)),
        wide_(scheme_.format, false),
        narrow_(scheme_.element == Element::kE2M1
                    ? Codec(blocks_)
                    : Codec(scheme_.element == Element::kE4M3 ? numbers::kE4M3 : numbers::kE5M2,
                            true)) {}

  void quantize() {
    const float given = arguments_.given != nullptr ? *arguments_.given : arguments_.given_value;
    const unsigned maximum = scheme_.finds_maximum() ? measure_tensor() : 0;
    if (scheme_.finds_maximum()) *arguments_.maximum = maximum;
    if (scheme_.has_tensor_scale()) {
      tensor_scale_ =
          quantizing::tensor_scale_for(scheme_.is_given ? given : same_bits<float>(maximum));
      *arguments_.tensor_scale = same_bits<unsigned>(tensor_scale_);
    }
    if (scheme_.reach == Reach::kTensor) {
      whole_ = scheme_.is_given ? quantizing::given_scaling(given) : scaling_of(maximum);
      if (maximum >= numbers::kFloatInfinity) whole_.code = numbers::kFloatNan;
    }
    for (const bool is_across : {true, false}) {
      if (!(is_across ? matrices_.across : matrices_.down)) continue;
      if (scheme_.reach == Reach::kTensor)
        std::memcpy(output(is_across).scales.start.pointer, &whole_.code, sizeof whole_.code);
      for_each_stripe(is_across, [&](const Stripe& stripe) { quantize_stripe(stripe); });
    }
  }

  void dequantize() {
    if (scheme_.has_tensor_scale()) tensor_scale_ = same_bits<float>(*arguments_.tensor_scale);
    for_each_stripe(true, [&](const Stripe& stripe) {
      for_each_stretch(stripe, Direction::kDequantize,
                       [&](const Stretch& stretch, const Lines& lines) {
                         dequantize_stretch(stripe, stretch, lines);
                       });
    });
  }

 private:
  [[nodiscard]] const quantizing::Output& output(bool is_across) const {
    return is_across ? arguments_.across : arguments_.down;
  }

  [[nodiscard]] unsigned char* start_of(const quantizing::Batched& tensor, Int matrix) const {
    Int offset = 0;
    for (std::size_t i = 0; i < matrices_.batch.size(); matrix /= matrices_.batch[i++])
      offset += matrix % matrices_.batch[i] * tensor.batch_strides[i];
    return tensor.pointer + offset;
  }

  void for_each_stripe(bool is_across, const std::function<void(const Stripe&)>& visit) const {
    const Int lines = is_across ? arguments_.rows : arguments_.columns;
    const Int length = is_across ? arguments_.columns : arguments_.rows;
    const Int stripes = ceil_div(lines, kStripe);
    const quantizing::Output& out = output(is_across);
    // Lines with no elements may be very many. Only some have scales to write.
    if (length == 0 && (scheme_.reach == Reach::kTensor || out.scales.padded_blocks == 0)) return;
    const auto visit_numbered = [&](Int number) {
      const auto lines_of = [&](const quantizing::Matrix& matrix) {
        unsigned char* start = start_of(matrix.start, number / stripes);
        return is_across ? Lines{start, matrix.row_stride, matrix.column_stride}
                         : Lines{start, matrix.column_stride, matrix.row_stride};
      };
      const Int first = number % stripes * kStripe;
      const Int count = std::min(kStripe, lines - first);
      visit({lines_of(arguments_.values), lines_of(out.codes), out.scales,
             start_of(out.scales.start, number / stripes), first, count, length});
      if (progress_) progress_(count * length * bytes_of(scheme_.format));
    };
    const Int stripe_elements = std::max<Int>(std::min(lines, kStripe) * length, 1);
    in_parts(stripes * saturating_product(matrices_.batch),
             ceil_div(kElementsPerTask, stripe_elements), [&](Int begin, Int end) {
               const DefaultArithmetic arithmetic;
               for (Int number = begin; number < end; ++number) visit_numbered(number);
             });
  }

  // Calls visit(stretch, lines of values). Where lines lie side by side, short stretches of all of
  // them share the cache lines.
  template <class Visit>
  void for_each_stretch(const Stripe& stripe, Direction direction, const Visit& visit) const {
    const bool is_dense = wide_.is_dense(stripe.values) && narrow_.is_dense(stripe.codes);
    const Int most = is_dense ? kLongestStretch : kStripe;
    const Int together = is_dense ? 1 : stripe.count;
    std::optional<TurnedValues> turned;
    if (TurnedValues::suits(stripe, bytes_of(scheme_.format)))
      turned.emplace(stripe, bytes_of(scheme_.format));
    for (Int first = stripe.first; first < stripe.first + stripe.count; first += together) {
      for (Int start = 0; start < stripe.length; start += most) {
        const Int count = std::min(most, stripe.length - start);
        Stretch stretch{first, start, count, start / scheme_.block, ceil_div(count, scheme_.block)};
        const Lines lines = turned ? turned->lines(stretch) : stripe.values;
        if (turned && direction == Direction::kQuantize) turned->load(stretch);
        for (; stretch.line < first + together; ++stretch.line) visit(stretch, lines);
        if (turned && direction == Direction::kDequantize) turned->store(stretch);
      }
    }
  }

  // A block that is cut by the end of the line is filled with zeros.
  void load(const Codec& codec, const Lines& lines, const Stretch& stretch, Floats& values) const {
    codec.load(lines, stretch, values);
    std::fill_n(values.begin() + stretch.count, stretch.blocks * scheme_.block - stretch.count,
                0.0F);
  }

  // The largest magnitude of each square of the stripe, or else of each line.
  [[nodiscard]] std::vector<unsigned> measure(const Stripe& stripe) const {
    const bool by_square = scheme_.reach == Reach::kSquare;
    std::vector<unsigned> largest(by_square ? ceil_div(stripe.length, scheme_.block)
                                            : stripe.count);
    for_each_stretch(stripe, Direction::kQuantize, [&](const Stretch& stretch, const Lines& lines) {
      Floats values;                  // NOLINT(*-member-init)
      PerBlock<unsigned> magnitudes;  // NOLINT(*-member-init)
      load(wide_, lines, stretch, values);
      blocks_.measure(values.data(), stretch.blocks, magnitudes.data());
      for (Int i = 0; i < stretch.blocks; ++i) {
        unsigned& own = largest[by_square ? stretch.first_block + i : stretch.line - stripe.first];
        own = std::max(own, magnitudes[i]);
      }
    });
    return largest;
  }

  [[nodiscard]] unsigned measure_tensor() const {
    std::mutex mutex;
    unsigned maximum = 0;
    for_each_stripe(matrices_.across.has_value(), [&](const Stripe& stripe) {
      const unsigned own = std::ranges::max(measure(stripe));
      const std::lock_guard lock(mutex);
      maximum = std::max(maximum, own);
    });
    return maximum;
  }

  [[nodiscard]] Scaling scaling_of(unsigned magnitude) const {
    return quantizing::scaling_for<HostMath>(scheme_.rule, scheme_.element, magnitude,
                                             tensor_scale_);
  }

  // Calls visit(address, bytes, i) for each of `count` scales along a line. `entry` counts
  // lines, or squares if their lines share an entry.
  template <class Visit>
  void for_each_scale(const Stripe& stripe, Int entry, Int first, Int count,
                      const Visit& visit) const {
    // It is a copy, so that no store could change it.
    const quantizing::Scales scales = stripe.scales;
    unsigned char* line = stripe.scales_start + scales.offset_of(entry, 0);
    if (bytes_of_scale(scheme_.rule) == 1) {
      for (Int i = 0; i < count; ++i) visit(line + scales.offset_of(0, first + i), 1, i);
    } else {
      for (Int i = 0; i < count; ++i)
        visit(line + scales.offset_of(0, first + i), sizeof(float), i);
    }
  }

  void store_scales(const Stripe& stripe, Int line, Int first, Int count,
                    const unsigned* codes) const {
    for_each_scale(
        stripe, line >> stripe.scales.line_shift, first, count,
        [codes](void* scale, std::size_t bytes, Int i) { std::memcpy(scale, codes + i, bytes); });
  }

  void write_padding(const Stripe& stripe) const {
    const quantizing::Scales& scales = stripe.scales;
    const Int end =
        std::min<Int>((stripe.first + kStripe) >> scales.line_shift, scales.padded_lines);
    for (Int entry = stripe.first >> scales.line_shift; entry < end; ++entry) {
      const Int first = entry < scales.lines ? scales.blocks : 0;
      for_each_scale(stripe, entry, first, scales.padded_blocks - first,
                     [](void* scale, std::size_t bytes, Int) { std::memset(scale, 0, bytes); });
    }
  }

  // Stores the scale of each square of the stripe, or else of each line. Returns their factors.
  [[nodiscard]] std::vector<float> scale_ahead(const Stripe& stripe) const {
    const std::vector<unsigned> magnitudes = measure(stripe);
    const Int count = std::ssize(magnitudes);
    std::vector<unsigned> codes(count);
    std::vector<float> factors(count);
    blocks_.choose_scales(scheme_.element, tensor_scale_, magnitudes.data(), count, codes.data(),
                          factors.data());
    for (Int i = 0; i < stripe.count; ++i) {
      scheme_.reach == Reach::kSquare
          ? store_scales(stripe, stripe.first + i, 0, count, codes.data())
          : store_scales(stripe, stripe.first + i, 0, 1, &codes[i]);
    }
    return factors;
  }

  void scale_blocks(const Stripe& stripe, const Stretch& stretch, const Floats& values,
                    PerBlock<float>& factors) const {
    PerBlock<unsigned> magnitudes;  // NOLINT(*-member-init)
    PerBlock<unsigned> codes;       // NOLINT(*-member-init)
    blocks_.measure(values.data(), stretch.blocks, magnitudes.data());
    blocks_.choose_scales(scheme_.element, tensor_scale_, magnitudes.data(), stretch.blocks,
                          codes.data(), factors.data());
    store_scales(stripe, stretch.line, stretch.first_block, stretch.blocks, codes.data());
  }

  void quantize_stripe(const Stripe& stripe) const {
    const Reach reach = scheme_.reach;
    const std::vector<float> ahead = reach == Reach::kLine || reach == Reach::kSquare
                                         ? scale_ahead(stripe)
                                         : std::vector<float>();
    PerBlock<float> factors{};
    factors.fill(whole_.factor);
    for_each_stretch(stripe, Direction::kQuantize, [&](const Stretch& stretch, const Lines& lines) {
      Floats values;  // NOLINT(*-member-init)
      load(wide_, lines, stretch, values);
      if (reach == Reach::kBlock) scale_blocks(stripe, stretch, values, factors);
      if (reach == Reach::kSquare)
        std::copy_n(&ahead[stretch.first_block], stretch.blocks, factors.begin());
      if (reach == Reach::kLine)
        std::fill_n(factors.begin(), stretch.blocks, ahead[stretch.line - stripe.first]);
      blocks_.multiply(factors.data(), stretch.blocks, values.data());
      narrow_.store(values, stripe.codes, stretch);
    });
    write_padding(stripe);
  }

  void dequantize_stretch(const Stripe& stripe, const Stretch& stretch, const Lines& lines) const {
    const bool has_blocks = scheme_.reach == Reach::kBlock || scheme_.reach == Reach::kSquare;
    PerBlock<unsigned> codes{};
    for_each_scale(
        stripe, stretch.line >> stripe.scales.line_shift, has_blocks ? stretch.first_block : 0,
        has_blocks ? stretch.blocks : 1,
        [&](const void* scale, std::size_t bytes, Int i) { std::memcpy(&codes[i], scale, bytes); });
    if (!has_blocks) std::fill_n(codes.begin(), stretch.blocks, unsigned{codes[0]});
    Floats values;  // NOLINT(*-member-init)
    load(narrow_, stripe.codes, stretch, values);
    blocks_.dequantize(scheme_.format, tensor_scale_, codes.data(), stretch.blocks, values.data());
    wide_.store(values, lines, stretch);
  }

  const Scheme& scheme_;
  Matrices matrices_;
  quantizing::Arguments arguments_;
  const ProgressSink& progress_;
  vectors::BlockFunctions blocks_;
  Codec wide_;
  Codec narrow_;
  float tensor_scale_ = 1;
  Scaling whole_{};  // For fp8_tensor.
};

}  // namespace

void run_on_host(const QuantizeProblem& problem, const Addresses& pointers,
                 const ProgressSink& progress) {
  if (problem.writes_nothing()) return;
  check_addresses(problem, pointers);
  const DefaultArithmetic arithmetic;
  HostQuantizer quantizer(problem, pointers, progress);
  problem.direction == Direction::kQuantize ? quantizer.quantize() : quantizer.dequantize();
}

void quantize_on_host(const Quantization& quantization, const QuantizedPointers& destination,
                      const void* source) {
  run_on_host(lower(quantization, Direction::kQuantize), {source, destination});
}

void dequantize_on_host(const Quantization& quantization, void* destination,
                        const QuantizedPointers& source) {
  run_on_host(lower(quantization, Direction::kDequantize), {destination, source});
}

}  // namespace permuted

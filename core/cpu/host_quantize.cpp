#include "core/cpu/host_quantize.hpp"

#include <cstring>
#include <mutex>

#include "core/cpu/workers.hpp"
#include "core/quantize/matrices.hpp"

namespace permuted {
namespace {

using numbers::HostMath;
using numbers::same_bits;
using quantizing::Element;
using quantizing::Reach;
using quantizing::Scaling;

// Work goes in stripes of this many lines, and along them in stretches of this many elements. That
// holds whole blocks and squares, and stays in the cache.
constexpr Int kStripe = quantizing::kTileColumns;
constexpr Int kElementsPerTask = 256 * kKiB;

using Stretch = std::array<float, kStripe>;

// A matrix, seen along the lines of one output.
struct Lines {
  unsigned char* start;
  Int line_stride;
  Int step;

  [[nodiscard]] unsigned char* at(Int line, Int position) const {
    return start + line * line_stride + position * step;
  }
};

// Some lines of one matrix, with their output.
struct Stripe {
  Lines values;
  Lines codes;
  const quantizing::Scales& scales;
  unsigned char* scales_start;
  Int first;
  Int count;
  Int length;
};

template <numbers::Format kFormat>
void load_values(const unsigned char* from, Int step, Int count, float* values) {
  for (Int i = 0; i < count; ++i) {
    numbers::Word bits = 0;
    std::memcpy(&bits, from + i * step, bytes_of(kFormat));
    values[i] = numbers::decode<HostMath, kFormat, float>(bits);
  }
}

template <numbers::Format kFormat>
void store_values(const float* values, Int count, unsigned char* to, Int step) {
  for (Int i = 0; i < count; ++i) {
    const numbers::Word bits = numbers::encode<HostMath, kFormat, false>(values[i]);
    std::memcpy(to + i * step, &bits, bytes_of(kFormat));
  }
}

// Both take whole pairs, so `values` may be used one past `count`.
template <Element kElement>
void store_codes(const float* values, Int count, unsigned char* to, Int step) {
  for (Int i = 0; i < count; i += 2) {
    const unsigned pair =
        quantizing::encode_elements<HostMath, kElement>({values[i], values[i + 1]});
    to[i * bits_of_element(kElement) / 8 * step] = pair;
    if (kElement != Element::kE2M1 && i + 1 < count) to[(i + 1) * step] = pair >> 8;
  }
}

template <Element kElement>
void load_codes(const unsigned char* from, Int step, Int count, float* values) {
  for (Int i = 0; i < count; i += 2) {
    unsigned pair = from[i * bits_of_element(kElement) / 8 * step];
    if (kElement != Element::kE2M1 && i + 1 < count) pair |= from[(i + 1) * step] << 8;
    const auto [low, high] = quantizing::decode_elements<HostMath, kElement>(pair);
    values[i] = low;
    values[i + 1] = high;
  }
}

struct Codec {
  void (*load)(const unsigned char*, Int, Int, float*);
  void (*store)(const float*, Int, unsigned char*, Int);
};

Codec codec_of(numbers::Format format) {
  using enum numbers::Format;
  if (format == kFloat32) return {load_values<kFloat32>, store_values<kFloat32>};
  if (format == kFloat16) return {load_values<kFloat16>, store_values<kFloat16>};
  return {load_values<kBfloat16>, store_values<kBfloat16>};
}

Codec codec_of(Element element) {
  using enum Element;
  if (element == kE4M3) return {load_codes<kE4M3>, store_codes<kE4M3>};
  if (element == kE5M2) return {load_codes<kE5M2>, store_codes<kE5M2>};
  return {load_codes<kE2M1>, store_codes<kE2M1>};
}

unsigned largest_magnitude(std::span<const float> values) {
  unsigned size = 0;
  for (const float value : values)
    size = std::max(size, numbers::without_sign(same_bits<unsigned>(value)));
  return quantizing::magnitude_of<HostMath, numbers::kFloat32>(size);
}

class HostQuantizer {
 public:
  HostQuantizer(const QuantizeProblem& problem, const Addresses& pointers,
                const ProgressSink& progress)
      : scheme_(problem.scheme),
        matrices_(matrices_of(problem)),
        arguments_(arguments_at(problem, matrices_, pointers)),
        progress_(progress),
        wide_(codec_of(scheme_.format)),
        narrow_(codec_of(scheme_.element)) {}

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
      for (Int start = 0; start < stripe.length; start += kStripe) {
        for (Int line = stripe.first; line < stripe.first + stripe.count; ++line)
          dequantize_stretch(stripe, line, start);
      }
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

  // Past the end of the line it holds zeros.
  [[nodiscard]] Stretch load(const Stripe& stripe, Int line, Int start) const {
    Stretch values{};
    wide_.load(stripe.values.at(line, start), stripe.values.step,
               std::min(kStripe, stripe.length - start), values.data());
    return values;
  }

  using Magnitudes = std::array<unsigned, kStripe>;

  // Of each line, over the stretches from `begin` up to `end`.
  [[nodiscard]] Magnitudes measure(const Stripe& stripe, Int begin, Int end) const {
    Magnitudes largest{};
    for (Int start = begin; start < end; start += kStripe) {
      for (Int i = 0; i < stripe.count; ++i)
        largest[i] = std::max(largest[i], largest_magnitude(load(stripe, stripe.first + i, start)));
    }
    return largest;
  }

  [[nodiscard]] unsigned measure_tensor() const {
    std::mutex mutex;
    unsigned maximum = 0;
    for_each_stripe(matrices_.across.has_value(), [&](const Stripe& stripe) {
      const unsigned own = std::ranges::max(measure(stripe, 0, stripe.length));
      const std::lock_guard lock(mutex);
      maximum = std::max(maximum, own);
    });
    return maximum;
  }

  [[nodiscard]] Scaling scaling_of(unsigned magnitude) const {
    return quantizing::scaling_for<HostMath>(scheme_.rule, scheme_.element, magnitude,
                                             tensor_scale_);
  }

  // `entry` counts lines, or squares if their lines share an entry.
  void store_scale(const Stripe& stripe, Int entry, Int block, unsigned code) const {
    std::memcpy(stripe.scales_start + stripe.scales.offset_of(entry, block), &code,
                bytes_of_scale(scheme_.rule));
  }

  void write_padding(const Stripe& stripe) const {
    const quantizing::Scales& scales = stripe.scales;
    const Int end =
        std::min<Int>((stripe.first + kStripe) >> scales.line_shift, scales.padded_lines);
    for (Int entry = stripe.first >> scales.line_shift; entry < end; ++entry) {
      for (Int block = entry < scales.lines ? scales.blocks : 0; block < scales.padded_blocks;
           ++block)
        store_scale(stripe, entry, block, 0);
    }
  }

  void quantize_stripe(const Stripe& stripe) const {
    // For the recipes whose blocks are at least a stretch.
    std::array<Scaling, kStripe> by_line;
    by_line.fill(whole_);
    const auto scale_lines = [&](const Magnitudes& magnitudes, Int block) {
      for (Int i = 0; i < stripe.count; ++i) {
        by_line[i] = scaling_of(magnitudes[i]);
        store_scale(stripe, (stripe.first + i) >> stripe.scales.line_shift, block, by_line[i].code);
      }
    };
    if (scheme_.reach == Reach::kLine) scale_lines(measure(stripe, 0, stripe.length), 0);
    for (Int start = 0; start < stripe.length; start += kStripe) {
      if (scheme_.reach == Reach::kSquare) {
        Magnitudes magnitudes = measure(stripe, start, start + 1);
        magnitudes.fill(std::ranges::max(magnitudes));
        scale_lines(magnitudes, start / kStripe);
      }
      for (Int i = 0; i < stripe.count; ++i)
        quantize_stretch(stripe, stripe.first + i, start, by_line[i]);
    }
    write_padding(stripe);
  }

  void quantize_stretch(const Stripe& stripe, Int line, Int start, Scaling scaling) const {
    Stretch values = load(stripe, line, start);
    const Int count = std::min(kStripe, stripe.length - start);
    for (Int i = 0; i < count; i += scheme_.block) {
      const std::span<float> block = std::span(values).subspan(i, scheme_.block);
      if (scheme_.reach == Reach::kBlock) {
        scaling = scaling_of(largest_magnitude(block));
        store_scale(stripe, line, (start + i) / scheme_.block, scaling.code);
      }
      for (float& value : block) value = HostMath::multiply(value, scaling.factor);
    }
    narrow_.store(values.data(), count, stripe.codes.at(line, start / scheme_.codes_per_byte()),
                  stripe.codes.step);
  }

  void dequantize_stretch(const Stripe& stripe, Int line, Int start) const {
    const bool has_blocks = scheme_.reach == Reach::kBlock || scheme_.reach == Reach::kSquare;
    const Int count = std::min(kStripe, stripe.length - start);
    Stretch values{};
    narrow_.load(stripe.codes.at(line, start / scheme_.codes_per_byte()), stripe.codes.step, count,
                 values.data());
    for (Int i = 0; i < count; i += scheme_.block) {
      const Int offset = stripe.scales.offset_of(line >> stripe.scales.line_shift,
                                                 has_blocks ? (start + i) / scheme_.block : 0);
      unsigned code = 0;
      std::memcpy(&code, stripe.scales_start + offset, bytes_of_scale(scheme_.rule));
      const float scale = quantizing::value_of_scale<HostMath>(scheme_.rule, code, tensor_scale_);
      for (float& value : std::span(values).subspan(i, scheme_.block))
        value = quantizing::dequantized<HostMath>(scheme_.format, value, scale);
    }
    wide_.store(values.data(), count, stripe.values.at(line, start), stripe.values.step);
  }

  const Scheme& scheme_;
  Matrices matrices_;
  quantizing::Arguments arguments_;
  const ProgressSink& progress_;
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

// The rules of cuTensorMapEncodeTiled, which answers every breach with the same error.
#include "core/tma/findings.hpp"
#include "core/tma/limits.hpp"

namespace permuted {
namespace {

using namespace tma;

constexpr int kBlackwell = 100;
constexpr Int kMaxElementStride = 8;
constexpr Int kPackedRow = 128;  // Values in a box row of the types with gaps.

class ArgumentRules {
 public:
  ArgumentRules(const TensorMapArguments& map, std::string_view arch)
      : map_(map), findings_(arch), has_gaps_(map.data_type >= kPacked4In16Bytes) {}

  std::vector<BrokenRule> check() {
    const bool knows_enums = check_enums();
    const bool has_lists = check_ranks();
    check_tensor();
    const bool has_box = check_box_extents();
    if (knows_enums) check_modes();
    if (knows_enums && has_lists && !map_.box.empty() && map_.box[0] > 0) check_box_row();
    if (knows_enums && has_lists && has_box) check_box_bytes();
    if (knows_enums && has_lists && map_.data_type >= kPacked4In8Bytes) check_packed();
    return findings_.list();
  }

 private:
  bool check_enums() {
    findings_.within("l2-promotion", "l2_promotion", map_.l2_promotion, 0, kPromote256);
    findings_.within("fill", "oob_fill", map_.oob_fill, 0, kFillNan);
    const std::array known{
        findings_.within("data-type", "data_type", map_.data_type, 0, kPacked6In16Bytes),
        findings_.within("interleave", "interleave", map_.interleave, 0, kInterleave32),
        findings_.within("swizzle", "swizzle", map_.swizzle, 0, kSwizzle128Atom64)};
    return std::ranges::count(known, false) == 0;
  }

  bool check_ranks() {
    const std::size_t rank = map_.dims.size();
    const Int least = map_.interleave == kNoInterleave ? 1 : 3;
    findings_.within("rank", least == 1 ? "rank" : "rank, with an interleave",
                     static_cast<Int>(rank), least, tma::kMaxRank);
    if (rank == 0) return false;
    const std::array fit{
        findings_.has_entries("strides", map_.strides.size(), rank - 1),
        findings_.has_entries("box", map_.box.size(), rank),
        map_.element_strides.empty() ||
            findings_.has_entries("element_strides", map_.element_strides.size(), rank)};
    return std::ranges::count(fit, false) == 0;
  }

  // How many entries to check. An overlong list has already been reported, and checking all of it
  // could add thousands of errors.
  static std::size_t checked(const std::vector<Int>& list) {
    return std::min<std::size_t>(list.size(), 2 * tma::kMaxRank);
  }

  void check_tensor() {
    const Int alignment = (map_.interleave == kInterleave32 || has_gaps_ ? 2 : 1) * kAlignmentBytes;
    findings_.aligned("address", map_.address, alignment);
    for (std::size_t i = 0; i < checked(map_.dims); ++i)
      findings_.within("extent", entry("dims", i), map_.dims[i], 1, kMaxExtent);
    for (std::size_t i = 0; i < checked(map_.strides); ++i) {
      const std::string field = entry("strides", i);
      if (findings_.within("stride-range", field, map_.strides[i], 0,
                           kStrideLimitBytes - alignment))
        findings_.whole_units("stride-alignment", field, map_.strides[i], 8, alignment);
    }
  }

  bool check_box_extents() {
    bool holds = true;
    for (std::size_t i = 0; i < checked(map_.box); ++i)
      holds &= findings_.within("box-extent", entry("box", i), map_.box[i], 1, kMaxBoxExtent);
    for (std::size_t i = 0; i < checked(map_.element_strides); ++i) {
      holds &= findings_.within("element-stride", entry("element_strides", i),
                                map_.element_strides[i], 1, kMaxElementStride);
    }
    return holds && std::ssize(map_.box) <= tma::kMaxRank;
  }

  void check_modes() {
    const Architecture& architecture = findings_.architecture();
    const auto needs_blackwell = [&](std::string_view field, int value, std::string fix) {
      if (architecture.number >= kBlackwell) return;
      findings_.add(
          "architecture",
          fmt::format("{}: {} needs sm_100, but this is for {}", field, value, architecture.name),
          std::move(fix));
    };
    if (map_.swizzle > kSwizzle128) needs_blackwell("swizzle", map_.swizzle, "use 3 (128 bytes)");
    if (map_.data_type >= kPacked4In8Bytes)
      needs_blackwell("data_type", map_.data_type, "move the packed bytes as 0 (uint8)");
    if (map_.oob_fill == kFillNan && !is_floating(map_.data_type)) {
      findings_.add(
          "nan-fill",
          fmt::format("oob_fill: NaN needs a floating type, but data_type is {}", map_.data_type),
          "use 0 (zeros)");
    }
    // cuda.h states this, although drivers let it pass.
    if (map_.interleave == kInterleave32 && map_.swizzle != kSwizzle32) {
      findings_.add("interleave-swizzle",
                    fmt::format("swizzle: {} may not go with the 32-byte interleave", map_.swizzle),
                    "use 1 (32 bytes)");
    }
  }

  void check_box_row() {
    const Int bits = bits_of(map_.data_type);
    const Int row = std::min(map_.box[0], kMaxExtent);
    // cuda.h exempts interleaved maps from this rule too, but the driver does not.
    findings_.whole_units("box-row", "box[0]", row, bits, kAlignmentBytes);
    if (map_.interleave != kNoInterleave) return;
    const Int span = span_of(map_.swizzle);
    const Int bytes = ceil_div(row * bits, 8);
    if (span == 0 || bytes <= span) return;
    const std::string wider =
        bytes > kWidestSwizzleBytes
            ? "no swizzle"
            : fmt::format("the {}-byte swizzle", std::bit_ceil(static_cast<std::uint64_t>(bytes)));
    findings_.add(
        "swizzle-span",
        fmt::format("box[0]: {} makes {} bytes, but may not be wider than the {}-byte swizzle", row,
                    bytes, span),
        fmt::format("use {}, or {}", span * 8 / bits, wider));
  }

  void check_box_bytes() {
    Int bits = bits_of(map_.data_type);
    for (std::size_t i = 0; i < map_.box.size(); ++i)
      bits *= map_.box[i] / (map_.element_strides.empty() ? 1 : map_.element_strides[i]);
    findings_.box_fits("box", bits / 8);
  }

  void check_packed() {
    const auto refuse = [&](std::string_view field, Int value, std::string fix) {
      findings_.add("packed-type",
                    fmt::format("{}: {} may not go with the packed data_type {}", field, value,
                                map_.data_type),
                    std::move(fix));
    };
    const Int multiple = has_gaps_ ? kPackedRow : 2;
    if (const Int row = std::min(map_.dims[0], kMaxExtent); row > 0 && row % multiple != 0)
      refuse("dims[0]", row, fmt::format("pad it to {}", round_up(row, multiple)));
    if (!has_gaps_) return;
    if (map_.box[0] != kPackedRow) refuse("box[0]", map_.box[0], "use 128");
    const bool has_six_bits = map_.data_type == kPacked6In16Bytes;
    if (has_six_bits && map_.interleave != kNoInterleave)
      refuse("interleave", map_.interleave, "use 0");
    const int swizzle = map_.swizzle;
    if (swizzle != kNoSwizzle && swizzle != kSwizzle128 && swizzle != kSwizzle128Atom32 &&
        (!has_six_bits || swizzle != kSwizzle128Atom64)) {
      refuse("swizzle", swizzle, "use 3 (128 bytes)");
    }
  }

  const TensorMapArguments& map_;
  Findings findings_;
  bool has_gaps_;
};

}  // namespace

std::vector<BrokenRule> check_tensor_map(const TensorMapArguments& arguments,
                                         std::string_view arch) {
  return ArgumentRules(arguments, arch).check();
}

}  // namespace permuted

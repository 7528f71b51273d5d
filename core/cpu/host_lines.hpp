// How quantising on the host sees a matrix: as lines, which it reads and writes a stretch at a
// time.
#pragma once

#include "core/cpu/host_turn.hpp"
#include "core/cpu/vectors/vectors.hpp"
#include "core/quantize/matrices.hpp"

namespace permuted::host_lines {

// Work goes in stripes of this many lines, which hold whole squares.
constexpr Int kStripe = quantizing::kTileColumns;
// Along a line it goes in stretches of whole blocks, which stay in the L1 cache through all steps.
constexpr Int kLongestStretch = 1024;
constexpr Int kLeastBlock = 16;

struct alignas(64) Floats : std::array<float, kLongestStretch> {};
template <class T>
using PerBlock = std::array<T, kLongestStretch / kLeastBlock>;

// A matrix, seen along the lines of one output.
struct Lines {
  unsigned char* start;
  Int line_stride;
  Int step;
  Int first_line = 0;  // These two are what lies at `start`.
  Int first_position = 0;

  [[nodiscard]] unsigned char* at(Int line, Int position) const {
    return start + (line - first_line) * line_stride + (position - first_position) * step;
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

// Part of one line.
struct Stretch {
  Int line;
  Int start;
  Int count;
  Int first_block;
  Int blocks;
};

// Casts between floats and a line of values or codes.
class Codec {
 public:
  Codec(Format format, bool saturates)
      : widen_(vectors::row_function({Node::Kind::kWiden, numbers::kFloat32}, format)),
        round_(vectors::row_function(
            {.kind = Node::Kind::kRound, .format = format, .saturates = saturates},
            numbers::kFloat32)),
        unit_bytes_(bytes_of(format)) {}
  explicit Codec(const vectors::BlockFunctions& nibbles)
      : widen_(nibbles.widen_pairs), round_(nibbles.round_to_pairs), per_unit_(2) {}

  [[nodiscard]] bool is_dense(const Lines& lines) const { return lines.step == unit_bytes_; }

  void load(const Lines& lines, const Stretch& stretch, Floats& values) const {
    const Int units = ceil_div(stretch.count, per_unit_);
    const std::byte* from = start_of(lines, stretch);
    Gathered gathered;  // NOLINT(*-member-init)
    if (!is_dense(lines)) {
      copy_box(gathered.data(), from, {{units, {lines.step, unit_bytes_}}}, unit_bytes_);
      from = gathered.data();
    }
    widen_({from}, units, reinterpret_cast<std::byte*>(values.data()));
  }

  // For an odd count of nibbles it takes one value more.
  void store(const Floats& values, const Lines& lines, const Stretch& stretch) const {
    const Int units = ceil_div(stretch.count, per_unit_);
    std::byte* to = start_of(lines, stretch);
    Gathered gathered;  // NOLINT(*-member-init)
    round_({reinterpret_cast<const std::byte*>(values.data())}, units,
           is_dense(lines) ? to : gathered.data());
    if (!is_dense(lines))
      copy_box(to, gathered.data(), {{units, {unit_bytes_, lines.step}}}, unit_bytes_);
  }

 private:
  struct alignas(Floats) Gathered : std::array<std::byte, sizeof(Floats)> {};

  [[nodiscard]] std::byte* start_of(const Lines& lines, const Stretch& stretch) const {
    return reinterpret_cast<std::byte*>(lines.at(stretch.line, stretch.start / per_unit_));
  }

  vectors::RowFunction widen_;
  vectors::RowFunction round_;
  Int unit_bytes_ = 1;
  Int per_unit_ = 1;
};

// For a stripe whose lines lie side by side: a stretch of all of them, with each line made dense.
class TurnedValues {
 public:
  TurnedValues(const Stripe& stripe, Int element_bytes)
      : stripe_(stripe),
        bytes_(element_bytes),
        buffer_bytes_(stripe.count * std::min(stripe.length, kStripe) * bytes_ +
                      vectors::kVectorBytes),
        buffers_(2 * buffer_bytes_) {}

  [[nodiscard]] static bool suits(const Stripe& stripe, Int element_bytes) {
    return stripe.values.line_stride == element_bytes && stripe.values.step != element_bytes &&
           stripe.count > 1;
  }

  [[nodiscard]] Lines lines(const Stretch& stretch) {
    return {reinterpret_cast<unsigned char*>(turned()), stretch.count * bytes_, bytes_,
            stripe_.first, stretch.start};
  }

  void load(const Stretch& stretch) {
    const Int row = stripe_.count * bytes_;
    copy_box(straight(), corner(stretch),
             {{stripe_.count, {bytes_, bytes_}}, {stretch.count, {stripe_.values.step, row}}},
             bytes_);
    transpose(stretch.count, stripe_.count, straight(), turned());
  }

  void store(const Stretch& stretch) {
    const Int row = stripe_.count * bytes_;
    transpose(stripe_.count, stretch.count, turned(), straight());
    copy_box(corner(stretch), straight(),
             {{stripe_.count, {bytes_, bytes_}}, {stretch.count, {row, stripe_.values.step}}},
             bytes_);
  }

 private:
  std::byte* straight() { return buffers_.data(); }
  std::byte* turned() { return buffers_.data() + buffer_bytes_; }
  [[nodiscard]] std::byte* corner(const Stretch& stretch) const {
    return reinterpret_cast<std::byte*>(stripe_.values.at(stripe_.first, stretch.start));
  }

  void transpose(Int rows, Int columns, const std::byte* from, std::byte* to) {
    const Box box{{rows, {columns * bytes_, bytes_}}, {columns, {bytes_, rows * bytes_}}};
    rows == 1 || columns == 1 ? copy_box(to, from, box, bytes_)
                              : turner_.turn(box, bytes_, from, to);
  }

  const Stripe& stripe_;
  Int bytes_;
  Int buffer_bytes_;
  std::vector<std::byte> buffers_;
  HostTurner turner_;
};

}  // namespace permuted::host_lines

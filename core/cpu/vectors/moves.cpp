#include <cstring>

#include "core/cpu/vectors/vectors.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/vectors/moves.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h, which includes this file once for each instruction set.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace permuted::vectors::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Lines = std::span<const std::int32_t>;

template <class T>
const T* lanes_at(const std::byte* address) {
  return reinterpret_cast<const T*>(address);
}
template <class T>
T* lanes_at(std::byte* address) {
  return reinterpret_cast<T*>(address);
}

#if HWY_TARGET == HWY_SCALAR

template <class T>
struct Mover {
  static void transpose(const Matrix& matrix, const std::byte* from, std::byte* to) {
    for (std::size_t column = 0; column < matrix.column_starts.size(); ++column) {
      for (std::size_t row = 0; row < matrix.row_starts.size(); ++row) {
        std::memcpy(to + matrix.column_starts[column] + row * sizeof(T),
                    from + matrix.row_starts[row] + column * sizeof(T), sizeof(T));
      }
    }
  }
  static Int split(Lines, Int, const std::byte*, std::byte*) { return 0; }
  static Int join(Lines, Int, const std::byte*, std::byte*) { return 0; }
};

#else

template <class T>
struct Mover {
  using Tag = hn::Full128<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr Int kLanes = kVectorBytes / sizeof(T);

  // Each round is a perfect shuffle, which moves one bit from the row's index to the column's.
  static HWY_INLINE void turn_square(const std::int32_t* rows, const std::byte* from,
                                     const std::int32_t* columns, Int column_count, std::byte* to) {
    Vector square[kLanes];
#pragma GCC unroll 16
    for (Int i = 0; i < kLanes; ++i) square[i] = hn::LoadU(Tag(), lanes_at<T>(from + rows[i]));
#pragma GCC unroll 4
    for (Int round = 1; round < kLanes; round *= 2) {
      Vector next[kLanes];
#pragma GCC unroll 8
      for (Int i = 0; i < kLanes / 2; ++i) {
        next[2 * i] = hn::InterleaveLower(Tag(), square[i], square[i + kLanes / 2]);
        next[2 * i + 1] = hn::InterleaveUpper(Tag(), square[i], square[i + kLanes / 2]);
      }
#pragma GCC unroll 16
      for (Int i = 0; i < kLanes; ++i) square[i] = next[i];
    }
#pragma GCC unroll 16
    for (Int i = 0; i < kLanes; ++i) {
      if (i < column_count) hn::StoreU(square[i], Tag(), lanes_at<T>(to + columns[i]));
    }
  }

  // A band of rows fills one cache line of each column. The last squares overlap their neighbours.
  static void transpose(const Matrix& matrix, const std::byte* from, std::byte* to) {
    constexpr Int kBand = kCacheLineBytes / sizeof(T);
    const Int rows = std::ssize(matrix.row_starts);
    const Int columns = std::ssize(matrix.column_starts);
    const Int width = std::min(columns, kLanes);
    for (Int band = 0; band < rows; band += kBand) {
      for (Int j = 0; j < columns; j += kLanes) {
        const Int column = std::min(j, columns - width);
        for (Int i = band; i < std::min(band + kBand, rows); i += kLanes) {
          const Int row = std::min(i, rows - kLanes);
          turn_square(&matrix.row_starts[row], from + column * sizeof(T),
                      &matrix.column_starts[column], width, to + row * sizeof(T));
        }
      }
    }
  }

  // These two return how many groups they have moved, from the first on.
  static Int split(Lines lines, Int count, const std::byte* from, std::byte* to) {
    Int group = 0;
    for (; group + kLanes <= count; group += kLanes) {
      const T* source = lanes_at<T>(from) + group * lines.size();
      const auto store = [&](Vector vector, Int line) HWY_ATTR {
        hn::StoreU(vector, Tag(), lanes_at<T>(to + lines[line]) + group);
      };
      Vector a, b, c, d;  // NOLINT(readability-isolate-declaration)
      if (lines.size() == 2) {
        hn::LoadInterleaved2(Tag(), source, a, b);
      } else if (lines.size() == 3) {
        hn::LoadInterleaved3(Tag(), source, a, b, c);
        store(c, 2);
      } else {
        hn::LoadInterleaved4(Tag(), source, a, b, c, d);
        store(c, 2);
        store(d, 3);
      }
      store(a, 0);
      store(b, 1);
    }
    return group;
  }

  static Int join(Lines lines, Int count, const std::byte* from, std::byte* to) {
    Int group = 0;
    for (; group + kLanes <= count; group += kLanes) {
      T* destination = lanes_at<T>(to) + group * lines.size();
      const auto load = [&](Int line) HWY_ATTR {
        return hn::LoadU(Tag(), lanes_at<T>(from + lines[line]) + group);
      };
      if (lines.size() == 2) hn::StoreInterleaved2(load(0), load(1), Tag(), destination);
      if (lines.size() == 3) hn::StoreInterleaved3(load(0), load(1), load(2), Tag(), destination);
      if (lines.size() == 4)
        hn::StoreInterleaved4(load(0), load(1), load(2), load(3), Tag(), destination);
    }
    return group;
  }
};

#endif

template <class Visit>
auto with_mover(Int element_bytes, Visit visit) {
  if (element_bytes == 1) return visit(Mover<std::uint8_t>());
  if (element_bytes == 2) return visit(Mover<std::uint16_t>());
  return element_bytes == 4 ? visit(Mover<std::uint32_t>()) : visit(Mover<std::uint64_t>());
}

void transpose_here(Int bytes, const Matrix& matrix, const std::byte* from, std::byte* to) {
  with_mover(bytes, [&](auto mover) { mover.transpose(matrix, from, to); });
}

void split_here(Int bytes, Lines lines, Int count, const std::byte* from, std::byte* to) {
  const Int done =
      with_mover(bytes, [&](auto mover) { return mover.split(lines, count, from, to); });
  for (Int i = done * std::ssize(lines); i < count * std::ssize(lines); ++i)
    std::memcpy(to + lines[i % lines.size()] + i / lines.size() * bytes, from + i * bytes, bytes);
}

void join_here(Int bytes, Lines lines, Int count, const std::byte* from, std::byte* to) {
  const Int done =
      with_mover(bytes, [&](auto mover) { return mover.join(lines, count, from, to); });
  for (Int i = done * std::ssize(lines); i < count * std::ssize(lines); ++i)
    std::memcpy(to + i * bytes, from + lines[i % lines.size()] + i / lines.size() * bytes, bytes);
}

// The hardware's own prefetcher needs long runs to get going.
constexpr Int kAheadBytes = 4 * kKiB;

void gather_here(std::span<const Int> starts, Int bytes, const std::byte* from, std::byte* to) {
  const Int ahead = ceil_div(kAheadBytes, bytes);
  for (Int run = 0; run < std::ssize(starts); ++run, to += bytes) {
    const std::byte* source = from + starts[run];
    const std::byte* later = from + starts[std::min(run + ahead, std::ssize(starts) - 1)];
    Int done = 0;
    for (; done + kCacheLineBytes <= bytes; done += kCacheLineBytes) {
      __builtin_prefetch(later + done, 0, 2);
      std::memcpy(to + done, source + done, kCacheLineBytes);
    }
    __builtin_prefetch(later + bytes - 1, 0, 2);
    if (done < bytes) std::memcpy(to + done, source + done, bytes - done);
  }
}

void unpack_here(const std::byte* __restrict from, Int pairs, std::byte* __restrict to) {
  for (Int i = 0; i < pairs; ++i) {
    to[2 * i] = from[i] & std::byte{0xF};
    to[2 * i + 1] = from[i] >> 4;
  }
}

void pack_here(const std::byte* __restrict from, Int pairs, std::byte* __restrict to) {
  for (Int i = 0; i < pairs; ++i) to[i] = from[2 * i] | from[2 * i + 1] << 4;
}

void stream_here(std::byte* to, const std::byte* from, Int bytes) {
  const hn::CappedTag<std::uint8_t, kCacheLineBytes> tag;
  const auto address = reinterpret_cast<std::uintptr_t>(to);
  Int done = std::min<Int>(bytes, (0 - address) % kCacheLineBytes);
  if (done > 0) std::memcpy(to, from, done);
  for (const Int end = bytes - (bytes - done) % kCacheLineBytes; done < end;
       done += hn::Lanes(tag)) {
    hn::Stream(hn::LoadU(tag, lanes_at<std::uint8_t>(from + done)), tag,
               lanes_at<std::uint8_t>(to + done));
  }
  if (done < bytes) std::memcpy(to + done, from + done, bytes - done);
}

void stream_runs_here(const Runs& runs, const std::byte* from, std::byte* to) {
  const hn::CappedTag<std::uint8_t, kCacheLineBytes> tag;
  const Int count = std::ssize(runs.sources);
  const Int ahead = ceil_div(kAheadBytes, runs.bytes);
  for (Int run = 0; run < count; ++run) {
    const std::byte* source = from + runs.sources[run];
    const std::byte* later = from + runs.sources[std::min(run + ahead, count - 1)];
    std::byte* destination = to + runs.destinations[run];
    for (Int done = 0; done < runs.bytes; done += hn::Lanes(tag)) {
      if (done % kCacheLineBytes == 0) __builtin_prefetch(later + done, 0, 2);
      hn::Stream(hn::LoadU(tag, lanes_at<std::uint8_t>(source + done)), tag,
                 lanes_at<std::uint8_t>(destination + done));
    }
  }
}

}  // namespace permuted::vectors::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace permuted::vectors {

HWY_EXPORT(transpose_here);
HWY_EXPORT(split_here);
HWY_EXPORT(join_here);
HWY_EXPORT(gather_here);
HWY_EXPORT(unpack_here);
HWY_EXPORT(pack_here);
HWY_EXPORT(stream_here);
HWY_EXPORT(stream_runs_here);

void transpose(Int element_bytes, const Matrix& matrix, const std::byte* from, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(transpose_here)(element_bytes, matrix, from, to);
}
void split(Int element_bytes, std::span<const std::int32_t> lines, Int count, const std::byte* from,
           std::byte* to) {
  HWY_DYNAMIC_DISPATCH(split_here)(element_bytes, lines, count, from, to);
}
void join(Int element_bytes, std::span<const std::int32_t> lines, Int count, const std::byte* from,
          std::byte* to) {
  HWY_DYNAMIC_DISPATCH(join_here)(element_bytes, lines, count, from, to);
}
void gather_runs(std::span<const Int> starts, Int bytes, const std::byte* from, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(gather_here)(starts, bytes, from, to);
}
void unpack_nibbles(const std::byte* from, Int pairs, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(unpack_here)(from, pairs, to);
}
void pack_nibbles(const std::byte* from, Int pairs, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(pack_here)(from, pairs, to);
}
void stream(std::byte* to, const std::byte* from, Int bytes) {
  HWY_DYNAMIC_DISPATCH(stream_here)(to, from, bytes);
}
void stream_runs(const Runs& runs, const std::byte* from, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(stream_runs_here)(runs, from, to);
}
void finish_streams() { hwy::FlushStream(); }

void with_each_instruction_set(const std::function<void()>& test) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace permuted::vectors
#endif

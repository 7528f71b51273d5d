#include "tests/support/cases/intrinsics.hpp"

#include <fmt/core.h>

#include <functional>
#include <permuted/layout.hpp>

namespace permuted::test {
namespace {

using Cases = std::vector<IntrinsicCase>;

std::vector<Int> table(Int count, const std::function<Int(Int)>& value) {
  std::vector<Int> values(count);
  for (Int i = 0; i < count; ++i) values[i] = value(i);
  return values;
}

// One block, with a value for each thread.
IntrinsicCase by_thread(std::string name, std::string body, unsigned threads,
                        const std::function<Int(Int)>& value) {
  return {std::move(name), std::move(body), {1, 1, 1}, {threads, 1, 1}, table(threads, value)};
}

Cases work_items() {
  const std::string sizes = R"(
      for (int d = 0; d < 4; ++d) {
        out[d] = get_local_size(d);
        out[4 + d] = get_num_groups(d);
        out[8 + d] = get_global_size(d);
      }
      out[12] = get_work_dim();
      out[13] = get_global_id(3) + get_local_id(-1) + get_group_id(1LL << 32);)";
  const std::string ids = R"(
      I64 digits = 0;
      for (int d = 0; d < 3; ++d) digits = digits * 100 + get_group_id(d) * 10 + get_local_id(d);
      view(out, 4, 9, 8)(get_global_id(2), get_global_id(1), get_global_id(0)) = digits;)";
  const auto digits = [](Int i) {
    const auto pair = [](Int id, Int size) { return id / size * 10 + id % size; };
    return pair(i % 8, 4) * 10000 + pair(i / 8 % 9, 3) * 100 + pair(i / 72, 2);
  };
  return {
      {"sizes_in_3d", sizes, {5, 6, 7}, {4, 3, 2}, {4, 3, 2, 1, 5, 6, 7, 1, 20, 18, 14, 1, 3, 0}},
      {"sizes_in_2d", sizes, {5, 1, 1}, {4, 3, 1}, {4, 3, 1, 1, 5, 1, 1, 1, 20, 3, 1, 1, 2, 0}},
      {"sizes_in_1d", sizes, {1, 1, 1}, {1, 1, 1}, {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0}},
      {"ids", ids, {2, 3, 2}, {4, 3, 2}, table(288, digits)}};
}

Cases barriers() {
  return {by_thread("barriers", R"(
      auto& slots = PERMUTED_SHARED_ARRAY(I64, 256);
      slots(me) = me;
      barrier(kLocalMemFence);
      out[me] = slots(255 - me);
      barrier(kGlobalMemFence);
      const I64 seen = out[(me + 100) % 256];
      barrier();
      out[me] = seen;)",
                    256, [](Int i) { return 255 - (i + 100) % 256; }),
          by_thread("wave_barrier", R"(
      auto& slots = PERMUTED_SHARED_ARRAY(I64, 64);
      slots[me] = me + 1;
      wavebarrier();
      out[me] = slots(me ^ 31);)",
                    64, [](Int i) { return (i ^ 31) + 1; }),
          {"fences_pass_a_message",
           R"(
      volatile I64* box = out;
      const MemoryFence flag = get_group_id(0) == 0 ? kLocalMemFence : kGlobalMemFence;
      box += 3 * get_group_id(0);
      if (me == 32) {
        box[0] = 42;
        mem_fence(flag);
        box[1] = 1;
      } else if (me == 0) {
        do mem_fence(flag); while (box[1] == 0);
        mem_fence(flag);
        box[2] = box[0];
      })",
           {2, 1, 1},
           {64, 1, 1},
           {42, 1, 42, 42, 1, 42}}};
}

Cases lanes() {
  const auto rolled = [](Int i, Int by) { return i / 32 * 32 + (i + by + 32) % 32; };
  return {
      by_thread("pull", "out[me] = ds_bpermute(me + 5, static_cast<int>(me) - 9);", 64,
                [=](Int i) { return rolled(i, 5) - 9; }),
      by_thread("pull_floats", "out[me] = ds_bpermute(static_cast<int>(me) - 1, me * 0.5F) * 4;",
                64, [=](Int i) { return rolled(i, -1) * 2; }),
      by_thread("pull_from_absent_lanes", "if (me != 35) out[me] = ds_bpermute(me + 1, 7);", 40,
                [](Int i) { return i == 34 || i == 35 || i == 39 ? 0 : 7; }),
      by_thread("push", "out[me] = ds_permute(me + 5, me * 1.0F);", 64,
                [=](Int i) { return rolled(i, -5); }),
      by_thread("push_with_collisions", "out[me] = ds_permute(me / 4, static_cast<int>(me) + 100);",
                22, [](Int i) { return i > 5 ? 0 : std::min<Int>(4 * i + 3, 21) + 100; }),
      by_thread("wave_permute", R"(
      out[me] = activelanepermute_wavewidth(me << 40, 31 - me, -1LL, me % 3 == 0) +
                activelanepermute_wavewidth(me + 0.25, 2, 0.0, false) * 4 +
                activelanepermute_wavewidth(static_cast<short>(-me), 7U, short{0}, false);)",
                32, [](Int i) { return (i % 3 == 0 ? -1 : (31 - i) << 40) + 9 - 7; })};
}

Cases arrays() {
  const auto swizzled = [](Int i) { return Swizzle(3, 2, 3)(i) * 1000 + Swizzle(2, 1, -3)(i); };
  return {by_thread("shared_arrays_are_row_major_and_distinct", R"(
      auto& cube = PERMUTED_SHARED_ARRAY(short, 2, 3, 4);
      auto& twin = PERMUTED_SHARED_ARRAY(short, 2, 3, 4);
      cube(me % 2, me / 2 % 3, me / 6) = me;
      twin[tuple(me / 12, me / 4 % 3, me % 4)] = 100;
      barrier();
      out[me] = cube.data[me] + twin.data[me];)",
                    24, [](Int i) { return i / 12 + i / 4 % 3 * 2 + i % 4 * 6 + 100; }),
          by_thread("atomic_add_returns_the_old_value", R"(
      auto& counter = PERMUTED_SHARED_ARRAY(U32, 3);
      if (me == 0) counter(2) = 0;
      barrier();
      atomic::add(out, atomic::add(counter, 2, 1), -5);)",
                    96, [](Int) { return -5; }),
          {"atomic_add_by_tuple",
           R"(
      auto& floats = PERMUTED_SHARED_ARRAY(float, 2, 3);
      auto& doubles = PERMUTED_SHARED_ARRAY(double, 1);
      if (me < 6) floats.data[me] = doubles(0) = 0;
      barrier();
      atomic::add(floats, tuple(me % 2, me % 3), me * 0.5F);
      atomic::add(doubles, tuple(0), 0.25);
      barrier();
      if (me < 6) atomic::add(view(out, 2, 3), tuple(me / 3, me % 3), static_cast<I64>(floats.data[me] * 2 + doubles(0)));)",
           {3, 1, 1},
           {12, 1, 1},
           {27, 51, 39, 45, 33, 57}},
          by_thread("swizzles",
                    "out[me] = Swizzle<3, 2, 3>::apply(me) * 1000 + Swizzle<2, 1, "
                    "-3>::apply(Swizzle<0, 4, 0>::apply(me));",
                    512, swizzled)};
}

}  // namespace

std::string IntrinsicCase::source() const {
  return fmt::format(R"(#include <permuted/intrinsics.cuh>
using namespace permuted::device;
extern "C" __global__ void {}(I64* out) {{
  [[maybe_unused]] const I64 me = get_local_id(0);
  {}
}}
)",
                     name, body);
}

std::vector<IntrinsicCase> intrinsic_cases() {
  Cases all;
  for (const Cases& group : {work_items(), barriers(), lanes(), arrays()})
    all.insert(all.end(), group.begin(), group.end());
  return all;
}

}  // namespace permuted::test

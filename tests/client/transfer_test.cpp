// Pageable memory beside a GPU's. The mock driver copies for real, and the CPU path stands in for
// its kernels.
#include "client/transfer/transfer.hpp"

#include <sys/wait.h>

#include <future>
#include <numeric>

#include "tests/client/mock_gpu.hpp"
#include "tests/support/cases/evaluations.hpp"
#include "tests/support/cases/staged.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

class Pageable : public test::OnMockGpu {
 protected:
  Transfer transfer_with(int threads, Int slot_bytes = kSlotBytes) {
    const auto launch = [this](const Request& request, const Addresses& addresses, CUstream) {
      ++launches_;
      Work(request).run_on_host(addresses, {}, 1);
    };
    return {.queue = {}, .launch = launch, .threads = threads, .slot_bytes = slot_bytes};
  }

  // Operands at one address are in one kind of memory.
  static OperandSet some_of(const Work& work, const Addresses& addresses, test::Random& random) {
    OperandSet chosen;
    while (chosen.none()) {
      for (const OperandId id : work.operands()) chosen[id] = random.one_in(2);
    }
    for (const OperandId id : work.operands()) {
      for (const OperandId other : work.operands())
        chosen[id] = chosen[id] || (chosen[other] && addresses[id] == addresses[other]);
    }
    return chosen;
  }

  void run_somehow(const Request& request, const Addresses& addresses, test::Random& random) {
    const Work work(request);
    if (work.is_empty()) return;
    run_with_pageable(
        request, work, addresses, some_of(work, addresses, random),
        transfer_with(random.pick({1, 3}), random.pick<Int>({4096, 20'000, kSlotBytes})));
  }

  void expect_right(const Permutation& permutation, OperandId pageable, const Transfer& transfer) {
    test::Buffers buffers(permutation);
    run_with_pageable(permutation, Work(permutation), {buffers.destination(), buffers.source()},
                      1 << pageable, transfer);
    EXPECT_EQ(buffers.mismatch(), "");
  }

  std::atomic<Int> launches_ = 0;
  const Permutation large_{.dtype = "float64", .shape = {700, 701}, .axes = {1, 0}};
};

TEST_F(Pageable, AnyPermutationGivesThePlainLoopsBytes) {
  test::Random random(1);
  for (int round = 0; round < 300; ++round) {
    const Permutation permutation = test::random_permutation(random, random.pick({100, 100'000}));
    test::Buffers buffers(permutation);
    run_somehow(permutation, {buffers.destination(), buffers.source()}, random);
    ASSERT_EQ(buffers.mismatch(), "") << test::describe(permutation);
  }
}

TEST_F(Pageable, SoDoesAnyStage) {
  test::Random random(2);
  for (int round = 0; round < 600; ++round) {
    const Permutation permutation = test::random_staged_permutation(random, 30'000);
    test::Arena arena(permutation);
    run_somehow(permutation, arena.pointers(), random);
    ASSERT_EQ(arena.mismatch(), "") << round << ": " << test::describe(permutation);
  }
}

TEST_F(Pageable, SoDoesAnyExpression) {
  test::Random random(3);
  for (int round = 0; round < 200; ++round) {
    const Evaluation evaluation = test::random_evaluation(random, 10'000);
    test::EvaluationArena arena(evaluation);
    run_somehow(evaluation, arena.addresses(), random);
    ASSERT_EQ(arena.mismatch(), "") << test::describe(evaluation);
  }
}

TEST_F(Pageable, WhatOthersWriteBetweenOurElementsIsKept) {
  const Permutation spread{
      .dtype = "uint8", .shape = {2, 3}, .axes = {0, 1}, .destination_layout = "(2,3):(8,2)"};
  std::vector<std::uint8_t> source{1, 2, 3, 4, 5, 6};
  std::vector<std::uint8_t> destination(13, 0);
  Transfer transfer = transfer_with(1);
  transfer.launch = [&](const Request& request, const Addresses& addresses, CUstream) {
    destination[1] = destination[6] = 9;
    Work(request).run_on_host(addresses, {}, 1);
  };
  run_with_pageable(spread, Work(spread), {destination.data(), source.data()}, 1 << kDestination,
                    transfer);
  EXPECT_THAT(destination, testing::ElementsAre(1, 9, 2, 0, 3, 0, 9, 0, 4, 0, 5, 0, 6));
}

TEST_F(Pageable, BytesThatKeepTheirOrderNeedNoKernel) {
  const Permutation sliced{
      .dtype = "int16", .shape = {900, 1000}, .axes = {0, 1}, .source_strides = {4000, 1}};
  expect_right(sliced, kSource, transfer_with(4));
  expect_right({.dtype = "int16", .shape = {900, 1000}, .axes = {0, 1}}, kDestination,
               transfer_with(4));
  EXPECT_EQ(launches_, 0);
}

TEST_F(Pageable, OnlyTheNarrowerSideOfACastCrossesTheLink) {
  const auto bytes_sent = [](const char* from, const char* to, OperandId pageable) {
    const Problem problem =
        lower(Permutation{.dtype = from, .shape = {64, 64}, .destination_dtype = to});
    return Cutting(problem, 1 << pageable, kSlotBytes).at(0).staged[0].bytes;
  };
  for (const OperandId pageable : {kSource, kDestination}) {
    EXPECT_EQ(bytes_sent("float32", "bfloat16", pageable), 64 * 64 * 2);
    EXPECT_EQ(bytes_sent("uint8", "float32", pageable), 64 * 64);
  }
}

TEST_F(Pageable, ManyCallersStayWithinTheBounds) {
  std::vector<std::future<void>> callers;
  callers.reserve(6);
  for (int caller = 0; caller < 6; ++caller) {
    callers.push_back(std::async(std::launch::async, [&, caller] {
      expect_right(large_, caller % 2, transfer_with(16, 64 * kKiB));
    }));
  }
  for (std::future<void>& caller : callers) caller.get();
  EXPECT_LE(ask_mock("mock_pinned_mebibytes"), 64);
  EXPECT_LE(ask_mock("mock_allocated_mebibytes"), 64);
}

TEST_F(Pageable, AnInterruptEndsItAndLeavesTheLanesUsable) {
  Transfer interrupted = transfer_with(2, 4096);
  interrupted.launch = [&](const Request&, const Addresses&, CUstream) {
    ++launches_;
    usleep(2000);
  };
  interrupted.while_waiting = [] { throw std::domain_error("Ctrl-C"); };
  EXPECT_THROW(expect_right(large_, kSource, interrupted), std::domain_error);
  EXPECT_LT(launches_, Cutting(lower(large_), 1 << kSource, 4096).count());
  expect_right(large_, kSource, transfer_with(2));
}

TEST_F(Pageable, ThePublicCallsFindItByThemselves) {
  setenv("MOCK_CUDA_PAGEABLE", "0", 1);
  std::vector<int> values(2'000'000);
  std::iota(values.begin(), values.end(), 0);
  std::vector<int> back(values.size());
  CUdeviceptr on_gpu = 0;
  driver().cuMemAlloc(&on_gpu, values.size() * sizeof(int));
  const Permutation copy{.dtype = "int32", .shape = {std::ssize(values)}, .axes = {0}};
  client_.launch(copy, as_pointer(on_gpu), values.data());
  client_.kernel(copy).launch(back.data(), as_pointer(on_gpu));
  EXPECT_EQ(back, values);
  // The driver stages the first of these itself.
  client_.launch({.dtype = "int32", .shape = {3}}, back.data(), as_pointer(on_gpu + 40));
  client_.launch({.dtype = "int32", .shape = {2}, .destination_strides = {2}}, &back[4],
                 as_pointer(on_gpu));
  EXPECT_THAT(std::span(back).first(8), testing::ElementsAre(10, 11, 12, 3, 0, 5, 1, 7));
  EXPECT_THAT(
      [&] {
        client_.launch(copy, back.data(), as_pointer(on_gpu),
                       static_cast<Stream>(as_pointer(0xCA)));
      },
      test::fails_with(Code::kInvalidArgument, "destination", "CUDA graph"));
  driver().cuMemFree(on_gpu);
  unsetenv("MOCK_CUDA_PAGEABLE");
}

#if !defined(__SANITIZE_THREAD__)  // It allows no new thread after a fork among threads.
TEST_F(Pageable, AForkedChildHasLanesOfItsOwn) {
  expect_right(large_, kSource, transfer_with(3));
  const pid_t child = fork();
  if (child == 0) {
    expect_right(large_, kSource, transfer_with(3));
    std::quick_exit(HasFailure() ? 1 : 0);
  }
  EXPECT_EQ(wait_for_exit(child), 0);
}
#endif

}  // namespace
}  // namespace permuted

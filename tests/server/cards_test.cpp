// Exact kernels follow the card, and its tuning, on a real daemon with real NVRTC.
#include "jit/cache/disk_store.hpp"
#include "jit/jit.hpp"
#include "proto/wire/card.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

const Permutation kBytes{.dtype = "uint8", .shape = {1301, 1499}};
// It has far more bandwidth for each SM than any real one, so it is sure to get another plan.
const Card kLopsided{.sm_count = 4, .memory_megabytes_per_second = 8'000'000};

v1::GetKernelRequest request_for(Tier tier, const Card& card = {}) {
  v1::GetKernelRequest request = test::kernel_request(kBytes);
  request.set_tier(std::string(name_of(tier)));
  *request.mutable_card() = to_wire(card);
  return request;
}

using GetKernel = std::function<v1::GetKernelResponse(const v1::GetKernelRequest&)>;

// Calls `check` with a daemon's GetKernel, and then with that of the caller's own process.
void for_each_source(const std::function<void(const GetKernel&)>& check) {
  const test::Daemon daemon;
  check([&](const auto& request) { return daemon.channel().get_kernel(request); });
  Jit jit({daemon.directory() + "/local", kGiB});
  check([&](const auto& request) { return jit.get_kernel(request); });
}

TEST(Cards, ShapeExactKernelsButNotClassKernels) {
  for_each_source([](const GetKernel& get) {
    const std::string own = get(request_for(Tier::kExact, kLopsided)).kernel().key();
    EXPECT_NE(get(request_for(Tier::kExact)).kernel().key(), own);
    EXPECT_EQ(get(request_for(Tier::kExact, kLopsided)).kernel().key(), own);
    const std::string shared = get(request_for(Tier::kClass, kLopsided)).kernel().key();
    EXPECT_EQ(get(request_for(Tier::kClass)).kernel().key(), shared);
  });
}

TEST(Cards, TakeAKernelThatWasWarmedForTheirArchitecture) {
  for_each_source([](const GetKernel& get) {
    const std::string warmed = get(request_for(Tier::kExact)).kernel().key();
    for (const bool only_if_cached : {true, false}) {
      v1::GetKernelRequest request = request_for(Tier::kExact, kLopsided);
      request.set_only_if_cached(only_if_cached);
      const v1::GetKernelResponse response = get(request);
      EXPECT_EQ(response.kernel().key(), warmed);
      EXPECT_NE(response.cache(), "miss");
    }
  });
}

TEST(Cards, ThatCannotExistAreRefused) {
  for_each_source([](const GetKernel& get) {
    EXPECT_THAT([&] { get(request_for(Tier::kExact, {.sm_count = -1})); },
                test::is_refused("card", "sm_count"));
    EXPECT_THAT([&] { get(request_for(Tier::kExact, {.shared_bytes_per_sm = 48})); },
                test::is_refused("card", "shared_bytes_per_sm"));
  });
}

TEST(Cards, HaveTuningForEachTier) {
  test::Daemon daemon;
  const auto store_winner = [&](const ProblemClass& problem_class, bool is_for_class_tier) {
    const Choice choice =
        tuning_candidates(problem_class, parse_architecture("sm_90")).back().choice;
    internal::TuningRecord record = make_tuning_record(problem_class, "Model A", choice, 0.9);
    record.set_is_for_class_tier(is_for_class_tier);
    DiskStore(daemon.directory() + "/cache", EntryKind::kTuning, kMiB)
        .write(tuning_key(problem_class, "Model A"), record.SerializeAsString());
    daemon.restart();
  };
  const auto is_tuned = [&](Tier tier) {
    v1::GetKernelRequest request = request_for(tier);
    request.set_gpu_model("Model A");
    return daemon.channel().get_kernel(request).tuned();
  };
  const KernelSpec spec = spec_for(canonicalize(lower(kBytes)), Tier::kExact, false);

  store_winner(spec.fine, false);  // As 0.1.0 wrote it.
  EXPECT_TRUE(is_tuned(Tier::kClass));
  EXPECT_TRUE(is_tuned(Tier::kExact));
  store_winner(spec.fine, true);
  EXPECT_TRUE(is_tuned(Tier::kClass));
  EXPECT_FALSE(is_tuned(Tier::kExact));
  store_winner(spec.planned_class(), false);
  EXPECT_TRUE(is_tuned(Tier::kExact));
}

}  // namespace
}  // namespace permuted

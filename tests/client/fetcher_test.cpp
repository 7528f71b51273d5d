#include "client/tiers/fetcher.hpp"

#include <gtest/gtest.h>

#include <future>
#include <thread>

namespace permuted {
namespace {

using namespace std::chrono_literals;

// Answers at once, but holds a request for the exact tier until the gate opens.
class GatedSource : public KernelSource {
 public:
  explicit GatedSource(std::shared_future<void> gate) : gate_(std::move(gate)) {}

  [[nodiscard]] v1::GetKernelResponse get_kernel(
      const v1::GetKernelRequest& request) const override {
    if (request.tier() == "exact") gate_.wait();
    return {};
  }
  [[nodiscard]] v1::ExplainResponse explain(const v1::ExplainRequest& /*request*/) const override {
    return {};
  }
  [[nodiscard]] v1::CompileResponse compile(const v1::CompileRequest& /*request*/) const override {
    return {};
  }
  [[nodiscard]] v1::GetStatusResponse get_status() const override { return {}; }
  [[nodiscard]] SharedSource for_background() const override {
    return std::make_shared<GatedSource>(gate_);
  }

 private:
  std::shared_future<void> gate_;
};

TEST(Fetcher, AnArrivalWaitsForOthersOnTheirWayButNotForever) {
  std::promise<void> gate;
  const GatedSource source(gate.get_future());
  const auto fetcher = std::make_shared<Fetcher>();
  const auto take_when_due = [&] {
    for (int poll = 0; poll < 6000 && !fetcher->has_arrivals_due(); ++poll)
      std::this_thread::sleep_for(10ms);
    EXPECT_TRUE(fetcher->has_arrivals_due());
    return fetcher->take_arrivals();
  };
  const auto start = std::chrono::steady_clock::now();
  for (const char* tier : {"exact", "class"}) {
    Fetcher::Fetch fetch{.shape = std::shared_ptr<Shape>(new Shape{.calls = 1})};
    fetch.request.set_tier(tier);
    fetcher->start(std::move(fetch), source);
  }
  EXPECT_EQ(take_when_due().size(), 1);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 1s);
  EXPECT_FALSE(fetcher->has_arrivals_due());
  gate.set_value();
  EXPECT_EQ(take_when_due().size(), 1);
}

}  // namespace
}  // namespace permuted

// PlanTensorMap, and TMA kernels as plain data, on a real daemon.
#include "proto/wire/launch.hpp"
#include "proto/wire/lists.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

v1::PlanTensorMapResponse plan(const test::Daemon& daemon,
                               const v1::PlanTensorMapRequest& request) {
  const std::string body = request.SerializeAsString();
  const HttpResponse reply =
      daemon.channel().connect().exchange({.target = std::string(kServicePath) + "PlanTensorMap",
                                           .headers = {{"Content-Type", "application/proto"}},
                                           .body = body});
  v1::PlanTensorMapResponse response;
  EXPECT_EQ(reply.status, 200) << reply.body;
  EXPECT_TRUE(response.ParseFromString(reply.body));
  return response;
}

TEST(PlanTensorMap, GivesAPlanOrEveryBrokenRule) {
  const test::Daemon daemon;
  v1::PlanTensorMapRequest request;
  v1::PlanTensorMapRequest::TensorDescriptor& tensor = *request.mutable_tensor();
  tensor.set_dtype("bfloat16");
  assign(tensor.mutable_shape(), std::array{4096, 1024});
  assign(tensor.mutable_block_shape(), std::array{64, 128});
  const v1::PlanTensorMapResponse good = plan(daemon, request);
  EXPECT_THAT(good.arguments().box(), ElementsAre(64, 64));
  EXPECT_THAT(good.boxes(), ElementsAre(1, 2));
  EXPECT_EQ(good.shared_layout(), "SW_3_3_3 o 0 o (64, (64, 2)):(64, (1, 4096))");
  EXPECT_THAT(good.source(), HasSubstr("void load("));

  tensor.set_base(12);
  tensor.set_shape(1, 1023);
  const v1::PlanTensorMapResponse bad = plan(daemon, request);
  ASSERT_EQ(bad.broken_rules_size(), 2);
  EXPECT_EQ(bad.broken_rules(0).rule(), "address-alignment");
  EXPECT_EQ(bad.broken_rules(1).fix(), "pad it to 1024");
  EXPECT_FALSE(bad.has_arguments());

  *request.mutable_arguments() = good.arguments();
  EXPECT_EQ(plan(daemon, request).shared_layout(), "SW_3_3_3 o 0 o (64, 64):(64, 1)");
}

TEST(GetKernel, ATmaKernelBringsTheArgumentsOfItsMaps) {
  const test::Daemon daemon;
  for (const char* arch : {"sm_90", "sm_100", "sm_120"}) {
    for (const std::vector<Int>& axes : {std::vector<Int>{1, 0, 2}, {0, 2, 1}}) {
      v1::GetKernelRequest request =
          test::kernel_request({.dtype = "uint8", .shape = {48, 640, 320}, .axes = axes}, arch);
      request.set_strategy("tma");
      const v1::Launch launch = daemon.channel().get_kernel(request).launch();
      ASSERT_EQ(launch.arguments_size(), 5);
      EXPECT_EQ(launch.arguments(4).tensor_map().base(), v1::Launch::Argument::POINTER_DESTINATION);
      for (const int index : {3, 4})
        EXPECT_THAT(
            check_tensor_map(from_wire(launch.arguments(index).tensor_map().arguments()), arch),
            testing::IsEmpty());
    }
  }
}

}  // namespace
}  // namespace permuted

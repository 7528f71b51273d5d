// What each release stored, beside what it made of the same problems. See tests/data/README.md.
#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "client/sources/packed_kernels.hpp"
#include "jit/kernel_design.hpp"
#include "proto/wire/launch.hpp"
#include "proto/wire/problem.hpp"
#include "tests/support/system.hpp"

namespace permuted {
namespace {

template <class Message>
Message message_of(const nlohmann::json& object) {
  Message message;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(object.dump(), &message).ok());
  return message;
}

const std::string kPacks = PERMUTED_SOURCE_DIR "/tests/data/packs/";

std::vector<nlohmann::json> stored_answers(const std::string& folder) {
  std::ifstream file(kPacks + folder + "/answers.jsonl");
  std::vector<nlohmann::json> answers;
  for (std::string line; std::getline(file, line);) answers.push_back(nlohmann::json::parse(line));
  EXPECT_GE(answers.size(), 12);
  return answers;
}

Request request_of(const nlohmann::json& answer) {
  return without_alignments(request_in(message_of<v1::GetKernelRequest>(answer["request"])));
}

// A checkout's file may be one that others can write.
PackedKernels stored_pack(const std::string& name) {
  const test::TemporaryDirectory directory;
  const std::string path = directory.path() + "/copy.pack";
  std::filesystem::copy(kPacks + name, path);
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  return PackedKernels(path);
}

// From which size on tall tiles are used is no part of a format, but what they are given is.
Launches bind_as_stored(const KernelConfig& config, LoadedKernel::Binder binder, const Form& form,
                        const nlohmann::json& expected) {
  const bool was_tall = expected.dump().find("permuted_quantize_tall") != std::string::npos;
  return was_tall ? bind_passes(std::get<QuantizeForm>(form), Pass::kTall) : binder(config, form);
}

void expect_stored_arguments(const std::string& folder, const std::string& name) {
  const PackedKernels pack = stored_pack(folder + "/" + name);
  for (const nlohmann::json& answer : stored_answers(folder)) {
    SCOPED_TRACE(answer["request"].dump());
    const Request request = request_of(answer);
    const Evaluation evaluation =
        std::holds_alternative<Evaluation>(request) ? std::get<Evaluation>(request) : Evaluation{};
    const Work work(request);
    const Form form = form_of(work);
    for (const auto& [tier, expected] : answer["launches"].items()) {
      const PackedKernels::Entry* entry = pack.find("sm_90", form, parse_tier(tier));
      ASSERT_NE(entry, nullptr) << tier;
      const auto [config, binder] = entry->binding_for(form);
      if (work.problem() != nullptr) {
        EXPECT_EQ(to_wire(binder(config, form).at(0), evaluation).DebugString(),
                  message_of<v1::Launch>(expected).DebugString());
        continue;
      }
      v1::GetQuantizeKernelResponse passes;
      write_passes(work, config, bind_as_stored(config, binder, form, expected), passes);
      EXPECT_EQ(passes.DebugString(),
                message_of<v1::GetQuantizeKernelResponse>(expected).DebugString());
    }
  }
}

TEST(StoredPacks, GetTheArgumentsThatTheirReleaseGave) {
  expect_stored_arguments("stages", "format-1.pack");
  expect_stored_arguments("stages-2", "format-2.pack");
}

TEST(StoredTuning, IsFoundByTheSameTextAsBefore) {
  for (const nlohmann::json& answer : stored_answers("stages")) {
    if (!answer.contains("class")) continue;
    const KernelSpec spec = spec_for(form_of(Work(request_of(answer))), Tier::kExact, false);
    if (spec.fine.stages.lead == kSource) {
      EXPECT_EQ(tuning_text(spec.planned_class()), answer["class"].get<std::string>());
    }
  }
}

}  // namespace
}  // namespace permuted

// What must hold of every registered strategy, and so of any new one.
#include <gmock/gmock.h>

#include <map>
#include <regex>
#include <set>

#include "jit/codegen/render.hpp"
#include "jit/codegen/templates.hpp"
#include "jit/planner/cost.hpp"
#include "jit/planner/planner.hpp"
#include "tests/support/cases/nibbles.hpp"
#include "tests/support/cases/staged.hpp"

namespace permuted {
namespace {

using Names = std::set<std::string>;

Permutation random_problem(test::Random& random, int round) {
  if (round % 5 == 0) return test::random_nibble_permutation(random, false);
  return round % 2 == 0 ? test::random_permutation(random, 200 * kMiB)
                        : test::random_staged_permutation(random, 4 * kMiB);
}

// Plans of random problems, with stages and without.
std::vector<Plan> sample_of(const Strategy& strategy) {
  test::Random random(5);
  std::vector<Plan> plans;
  for (int round = 0; round < 400; ++round) {
    const Permutation permutation = random_problem(random, round);
    const ProblemClass problem_class = classify(canonicalize(lower(permutation)), true);
    for (Plan& plan : best_plans(problem_class, parse_architecture("sm_90"), strategy, 1))
      plans.push_back(std::move(plan));
  }
  return plans;
}

Names matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

Names defined_in(const std::string& text) {
  return matches(text, R"((?:static constexpr \w+|using) (\w+) =)");
}

struct Contract {
  Names required;
  Names all;  // With those that have a default.
};

// Of the struct with this name, and of its bases.
Contract contract_named(std::string name) {
  std::string templates;
  for (const SourceFile& file : kernel_templates()) templates += file.text;
  Contract contract;
  while (!name.empty()) {
    const std::size_t start = templates.find("struct " + name + " ");
    const std::string text = templates.substr(start, templates.find("\n};", start) - start);
    contract.required.merge(matches(text, R"((?:static const \w+|struct) (\w+);)"));
    contract.all.merge(defined_in(text));
    const Names base = matches(text, R"(^struct \w+ : (\w+))");
    name = base.empty() ? "" : *base.begin();
  }
  contract.all.insert(contract.required.begin(), contract.required.end());
  return contract;
}

class EachStrategy : public testing::TestWithParam<const Strategy*> {};

TEST_P(EachStrategy, RendersExactlyWhatItsTemplateDeclares) {
  const std::vector<Plan> plans = sample_of(*GetParam());
  ASSERT_FALSE(plans.empty());
  const Contract contract =
      contract_named(*matches(render_source(plans[0]), R"(struct Plan : (\w+))").begin());
  for (const Plan& plan : plans) {
    const std::string source = render_source(plan);
    const Names rendered = defined_in(source.substr(source.find("struct Plan ")));
    ASSERT_THAT(rendered, testing::IsSubsetOf(contract.all));
    ASSERT_THAT(rendered, testing::IsSupersetOf(contract.required));
  }

  const std::string path = "strategies/" + std::string(GetParam()->name()) + ".cuh";
  const auto file = std::ranges::find(kernel_templates(), path, &SourceFile::name);
  ASSERT_NE(file, kernel_templates().end());
  EXPECT_THAT(matches(std::string(file->text), R"(Plan::(\w+))"),
              testing::IsSubsetOf(contract.all));
}

// The fit finds weights by name, so two terms with one name would be fitted as one.
TEST_P(EachStrategy, BillsEachTermByANameOfItsOwn) {
  const Architecture architecture = parse_architecture("sm_90");
  std::map<std::string_view, const Term*> by_name;
  for (const Plan& plan : sample_of(*GetParam())) {
    std::vector<CostSum::Item> items;
    EXPECT_EQ(CostModel(plan.problem_class(), architecture).cost(plan, &items), plan.cost);
    for (const auto& [term, amount] : items) {
      ASSERT_EQ(by_name.try_emplace(term->name, term).first->second, term) << term->name;
      ASSERT_TRUE(amount >= 0 && std::isfinite(amount)) << term->name << " " << amount;
      ASSERT_GT(term->weight, 0) << term->name;
    }
  }
  EXPECT_GT(by_name.size(), 20);
}

INSTANTIATE_TEST_SUITE_P(Strategies, EachStrategy,
                         testing::ValuesIn(all_strategies().begin(), all_strategies().end()),
                         [](const auto& each) { return std::string(each.param->name()); });

}  // namespace

}  // namespace permuted

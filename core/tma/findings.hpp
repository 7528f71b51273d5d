// Collects broken rules, for the two forms of a tensor map.
#pragma once

#include <fmt/core.h>

#include <permuted/tma.hpp>

#include "core/base/architecture.hpp"

namespace permuted::tma {

class Findings {
 public:
  // Notes at once if the architecture has no TMA.
  explicit Findings(std::string_view arch);

  [[nodiscard]] const Architecture& architecture() const { return architecture_; }

  void add(std::string_view rule, std::string message, std::string fix);

  // Each returns whether the rule holds.
  bool within(std::string_view rule, const std::string& field, Int value, Int least, Int most);
  bool has_entries(std::string_view field, std::size_t count, std::size_t needed);
  bool aligned(std::string_view field, const void* address, Int bytes);
  // `value` counts units of `unit_bits`, and must make a multiple of `bytes`.
  bool whole_units(std::string_view rule, const std::string& field, Int value, Int unit_bits,
                   Int bytes);
  bool box_fits(std::string_view field, Int bytes);

  [[nodiscard]] const std::vector<BrokenRule>& list() const { return broken_; }

 private:
  Architecture architecture_;
  std::vector<BrokenRule> broken_;
};

// "name[index]"
std::string entry(std::string_view name, std::size_t index);

// Throws an Error with a line for each, if there are any.
void reject_if_any(const std::vector<BrokenRule>& broken);

}  // namespace permuted::tma

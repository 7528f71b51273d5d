// The flags that describe a request. They are made from the tables in core/request/.
#pragma once

#include <CLI/App.hpp>

#include "cli/formats/operand_flags.hpp"
#include "core/request/fields.hpp"

namespace permuted {

CLI::Option* add_integers(CLI::App& command, const std::string& flag, std::vector<Int>& values,
                          const std::string& help);

// An option that may be repeated, and takes one value each time.
CLI::Option* add_repeated(CLI::App& command, const std::string& flag, const std::string& form,
                          const std::string& help,
                          const std::function<void(const std::vector<std::string>&)>& read);

void add_field_flags(CLI::App& command, FlagGroup group, Permutation& permutation);

// Those of FlagGroup::kStage and of the operands, under one heading.
void add_stage_flags(CLI::App& command, Permutation& permutation, OperandFlags& operands);

}  // namespace permuted

#pragma once

#include "decisions.hpp"

namespace permuted::python {

// A Decision that has had calls, as it stands now.
struct Record {
  std::shared_ptr<const Decision> decision;
  Int calls_taken;
  Int calls_left;
};

std::vector<Record> records_of(const Decisions& decisions);

}  // namespace permuted::python

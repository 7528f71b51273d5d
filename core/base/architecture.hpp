#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/card.hpp"

namespace permuted {

struct Architecture {
  std::string name;  // As NVRTC spells it, such as "sm_90" or "sm_90a".
  int number = 0;    // 90 for both.
  Int threads_per_sm = 0;
  Card card;              // A well-known one of this architecture, unless with_card() made this.
  bool is_known = false;  // If not, the limits above are cautious guesses.

  // Whether it stands for PTX, and not for a cubin.
  [[nodiscard]] bool is_virtual() const { return name.starts_with("compute_"); }

  // The driver keeps some of an SM's shared memory for each block.
  [[nodiscard]] Int shared_bytes_per_block() const { return card.shared_bytes_per_sm - kKiB; }
};

// Takes "sm_90", "sm90", "90", "9.0" and "compute_90", with an "a" or "f" after them where NVIDIA
// has one. Only NVRTC knows which ones exist, so any number from 70 on is taken.
Architecture parse_architecture(std::string_view text);

// The same, but gives nothing in place of an error.
std::optional<Architecture> find_architecture(std::string_view text);

// Whether a cubin for one architecture, such as 80, runs on a GPU of another.
bool runs_on(int cubin, int gpu);

// Takes each figure that the card has. Throws if one is beyond what any GPU could have.
Architecture with_card(Architecture architecture, const Card& card);

}  // namespace permuted

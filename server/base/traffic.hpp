// What the main process holds for its callers. For the I/O thread.
#pragma once

#include "core/base/integers.hpp"

namespace permuted {

struct Traffic {
  int connections = 0;
  int calls = 0;  // Calls whose work is still running, even if they have been answered.
  Int buffered_bytes = 0;
};

// One call's part of the buffered bytes, for as long as it lives.
class Reservation {
 public:
  Reservation(Traffic& traffic, Int limit_bytes) : traffic_(traffic), limit_bytes_(limit_bytes) {}
  ~Reservation() { traffic_.buffered_bytes -= bytes_; }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  // Throws kResourceExhausted if that would pass the limit. A small call is never refused, so large
  // ones cannot keep a cache hit out; the limit on connections bounds the small ones.
  void raise_to(Int bytes);

  // As raise_to, but never refuses. For bytes that are already allocated, such as a finished reply.
  void cover(Int bytes);

  void lower_to(Int bytes);

  [[nodiscard]] Int bytes() const { return bytes_; }

 private:
  Traffic& traffic_;
  Int limit_bytes_;
  Int bytes_ = 0;
};

}  // namespace permuted

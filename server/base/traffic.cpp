#include "server/base/traffic.hpp"

#include "core/base/error.hpp"

namespace permuted {

constexpr Int kSmallCallBytes = 16 * kKiB;

void Reservation::raise_to(Int bytes) {
  const Int others = traffic_.buffered_bytes - bytes_;
  if (bytes > std::max(bytes_, kSmallCallBytes) && others + bytes > limit_bytes_) {
    fail(Code::kResourceExhausted,
         "this call needs {} bytes of buffers and others hold {}, over the limit of {} "
         "(--max-buffered)",
         bytes, others, limit_bytes_);
  }
  cover(bytes);
}

void Reservation::lower_to(Int bytes) {
  if (bytes < bytes_) traffic_.buffered_bytes -= std::exchange(bytes_, bytes) - bytes;
}

void Reservation::cover(Int bytes) {
  if (bytes > bytes_) traffic_.buffered_bytes += bytes - std::exchange(bytes_, bytes);
}

}  // namespace permuted

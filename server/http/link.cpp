#include "server/http/link.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include "core/base/text.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

// Only the first few surplus connections may dawdle, so that a backlog moves, and a probe within it
// is answered.
constexpr int kPatientSurplus = 16;
constexpr auto kSurplusPatience = 1000ms;
constexpr auto kBacklogPatience = 20ms;
constexpr std::size_t kMaxIdBytes = 128;

std::string host_at_other_end(const Socket& socket) {
  boost::system::error_code error;
  const Socket::endpoint_type end = socket.remote_endpoint(error);
  std::array<char, NI_MAXHOST> host{};
  if (!error)
    getnameinfo(end.data(), end.size(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

}  // namespace

Front::Request Front::begin(std::string_view path, std::string_view offered_id) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~'; };
  const bool is_fit = !offered_id.empty() && offered_id.size() <= kMaxIdBytes &&
                      std::ranges::all_of(offered_id, is_plain);
  return {is_fit ? std::string(offered_id) : fmt::format("{:016x}", next_id++),
          Router::method_at(path), Clock::now()};
}

void Front::record(const Request& request, std::string_view peer, const Reply& reply) const {
  if (reply.is_page) return;
  router.record({request.id, request.method, peer, Clock::now() - request.start,
                 reply.error ? &*reply.error : nullptr, reply.cache, reply.key});
}

Link::Link(Front& owner, Socket socket, bool is_unix_socket, Occupancy& of_address)
    : front(owner),
      stream(std::move(socket)),
      occupancy(of_address),
      is_unix(is_unix_socket),
      is_surplus(occupancy.served >= front.limits.connections),
      in_occupancy(is_surplus ? occupancy.surplus : occupancy.served),
      in_traffic(front.traffic.connections),
      max_patience(!is_surplus                            ? std::chrono::milliseconds::max()
                   : occupancy.surplus <= kPatientSurplus ? kSurplusPatience
                                                          : kBacklogPatience),
      peer_user(is_unix ? permuted::peer_user(stream.socket().native_handle()) : std::nullopt),
      peer(peer_user ? fmt::format("uid:{}", *peer_user) : host_at_other_end(stream.socket())) {
  front.links.insert(this);
}

int Link::undelivered_bytes() {
  int bytes = 0;
  if (!is_unix) ioctl(stream.socket().native_handle(), TIOCOUTQ, &bytes);
  return bytes;
}

Error lateness_of(std::string_view part, std::chrono::milliseconds time, std::string_view flag) {
  return {Code::kDeadlineExceeded,
          fmt::format("{}: it did not arrive within {} ({})", part, format_seconds(time), flag)};
}

}  // namespace permuted

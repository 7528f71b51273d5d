// HTTP/2 through nghttp2. Each stream gets a coroutine, which reads and writes it as if it had the
// connection to itself.
#pragma once

#include <span>

#include "server/http/link.hpp"

namespace permuted {

class Http2Session;

// For the I/O thread.
class Http2Stream {
 public:
  using Clock = Front::Clock;

  // What the calls below throw once the peer has reset the stream, or the connection has ended.
  struct Gone : std::exception {};

  Http2Stream(std::shared_ptr<Http2Session> session, std::int32_t id);
  ~Http2Stream();
  Http2Stream(const Http2Stream&) = delete;
  Http2Stream& operator=(const Http2Stream&) = delete;

  [[nodiscard]] Link& link() const;
  // Its value, if it was sent. The name is in lower case.
  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const;
  // Whether it is over the limit on connections.
  [[nodiscard]] bool is_surplus() const { return !in_occupancy_; }

  // Lets the peer send far ahead. Until then it can make us hold only 64 KiB.
  void expect_large_body();

  // Appends to the body until that has `size` bytes, or the request ends. Returns false if the
  // deadline comes first.
  Task<bool> read(std::string& body, std::size_t size, Clock::time_point deadline);

  // Sets the flag when the stream is gone.
  void report_leaving(std::shared_ptr<std::atomic<bool>> has_left);
  Task<void> pause(Clock::duration time);

  // A reply is a head, any number of writes, and an end. The head goes out with what follows it.
  void write_head(std::span<const Header> headers);
  // These return when the bytes have left. A peer that does not take them in time loses the stream.
  Task<void> write(std::vector<std::string_view> pieces);
  Task<void> end(std::vector<std::string_view> pieces, std::span<const Header> trailers);
  // In place of all three.
  Task<void> end_with_head(std::span<const Header> headers);
  // Ends it with no reply, unless it is gone already.
  void reset();

 private:
  friend class Http2Session;

  Task<void> wait_until(Clock::time_point deadline);
  Task<void> flush();
  void wake() { timer_.cancel(); }
  void abandon();

  std::shared_ptr<Http2Session> session_;
  std::int32_t id_;
  std::optional<Counted> in_occupancy_;
  asio::steady_timer timer_;
  std::vector<std::pair<std::string, std::string>> headers_;
  std::size_t head_bytes_ = 0;
  std::string unread_;
  bool has_request_ended_ = false;
  std::vector<std::string_view> unsent_;
  std::span<const Header> trailers_;
  bool is_ending_ = false;    // Nothing follows what is unsent.
  bool is_flushed_ = true;    // The socket has taken all that was written.
  bool is_answered_ = false;  // The last frame is made.
  bool is_gone_ = false;
  std::shared_ptr<std::atomic<bool>> has_left_;
};

// Answers the request of a stream whose head has come, in Connect or in gRPC.
Task<void> serve_stream(std::shared_ptr<Http2Stream> stream);

}  // namespace permuted

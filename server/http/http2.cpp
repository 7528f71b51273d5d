#include "server/http/http2.hpp"

#include <nghttp2/nghttp2.h>

#include <boost/asio/write.hpp>
#include <unordered_map>

#include "server/http/watchdog.hpp"

namespace permuted {
namespace {

constexpr std::uint32_t kMaxStreams = 1024;
// Streams over the limit on connections are held only to be told so.
constexpr int kMaxSurplusStreams = 64;
constexpr std::size_t kMaxHeadBytes = 8 * kKiB;
constexpr std::size_t kBytesBesideHeader = 32;  // As HTTP/2 counts them.
constexpr std::size_t kReadBytes = 32 * kKiB;
constexpr std::size_t kWriteBytes = 128 * kKiB;
// This fills 30 Gbit/s at a round trip of 1 ms.
constexpr std::int32_t kLargeWindow = 4 * kMiB;
// More frames than this wait only for a peer that sends and does not read.
constexpr std::size_t kMaxQueuedFrames = 4 * kMaxStreams;

std::uint8_t* as_octets(std::string_view text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

// nghttp2 copies them, and puts the names in lower case.
std::vector<nghttp2_nv> pairs_of(std::span<const Header> headers) {
  std::vector<nghttp2_nv> pairs;
  pairs.reserve(headers.size());
  for (const auto [name, value] : headers) {
    if (!name.empty())
      pairs.push_back({as_octets(name), as_octets(value), name.size(), value.size(), 0});
  }
  return pairs;
}

}  // namespace

class Http2Session : public std::enable_shared_from_this<Http2Session> {
 public:
  explicit Http2Session(std::shared_ptr<Link> link)
      : link_(std::move(link)),
        session_(open_session(this), nghttp2_session_del),
        silence_(link_->front.io, [this] { say_goodbye(); }),
        deafness_(link_->front.io, [this] { close_unless_delivering(); }) {
    const std::array<nghttp2_settings_entry, 2> settings{
        {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxStreams},
         {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kMaxHeadBytes}}};
    nghttp2_submit_settings(raw(), 0, settings.data(), settings.size());
    // Only the streams' own windows hold a sender back, so one that stalls delays no other.
    nghttp2_session_set_local_window_size(raw(), 0, 0, NGHTTP2_MAX_WINDOW_SIZE);
    silence_.allow(link_->head_time());
  }

  Task<void> run(std::string bytes) {
    std::size_t count = bytes.size();
    bytes.resize(kReadBytes);
    for (boost::system::error_code error; !error && take({bytes.data(), count});) {
      count = co_await link_->stream.async_read_some(
          asio::buffer(bytes), asio::redirect_error(asio::use_awaitable, error));
    }
    close();
  }

 private:
  friend class Http2Stream;

  // Turns a method into one of nghttp2's callbacks.
  template <auto kMethod, class... Arguments>
  static int call(nghttp2_session*, Arguments... arguments, void* self) noexcept {
    try {
      return (static_cast<Http2Session*>(self)->*kMethod)(arguments...);
    } catch (const std::exception&) {
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  static nghttp2_session* open_session(Http2Session* self) {
    using Frame = const nghttp2_frame*;
    using Bytes = const std::uint8_t*;
    using std::size_t;
    static const nghttp2_session_callbacks* const callbacks = [] {
      nghttp2_session_callbacks* all = nullptr;
      if (nghttp2_session_callbacks_new(&all) != 0) throw std::bad_alloc();
      nghttp2_session_callbacks_set_on_begin_headers_callback(all,
                                                              call<&Http2Session::on_begin, Frame>);
      nghttp2_session_callbacks_set_on_header_callback(
          all, call<&Http2Session::on_header, Frame, Bytes, size_t, Bytes, size_t, std::uint8_t>);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
          all, call<&Http2Session::on_data, std::uint8_t, std::int32_t, Bytes, size_t>);
      nghttp2_session_callbacks_set_on_frame_recv_callback(all,
                                                           call<&Http2Session::on_frame, Frame>);
      nghttp2_session_callbacks_set_on_frame_send_callback(all,
                                                           call<&Http2Session::on_sent, Frame>);
      nghttp2_session_callbacks_set_on_stream_close_callback(
          all, call<&Http2Session::on_close, std::int32_t, std::uint32_t>);
      return all;
    }();
    static const nghttp2_option* const options = [] {
      nghttp2_option* all = nullptr;
      if (nghttp2_option_new(&all) != 0) throw std::bad_alloc();
      nghttp2_option_set_no_auto_window_update(all, 1);
      nghttp2_option_set_no_closed_streams(all, 1);
      return all;
    }();
    nghttp2_session* session = nullptr;
    if (nghttp2_session_server_new2(&session, callbacks, self, options) != 0)
      throw std::bad_alloc();
    return session;
  }

  [[nodiscard]] nghttp2_session* raw() const { return session_.get(); }

  // Null if it is closed.
  [[nodiscard]] std::shared_ptr<Http2Stream> find(std::int32_t id) const {
    const auto found = streams_.find(id);
    return found == streams_.end() ? nullptr : found->second;
  }

  static bool is_request(const nghttp2_frame* frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
  }

  int on_begin(const nghttp2_frame* frame) {
    if (!is_request(frame)) return 0;
    const std::int32_t id = frame->hd.stream_id;
    if (surplus_streams_ >= kMaxSurplusStreams)
      return nghttp2_submit_rst_stream(raw(), 0, id, NGHTTP2_REFUSED_STREAM);
    streams_[id] = std::make_shared<Http2Stream>(shared_from_this(), id);
    // Nothing else can arrive until the head is whole.
    unfinished_head_ = id;
    watch_silence();
    return 0;
  }

  int on_header(const nghttp2_frame* frame, const std::uint8_t* name, std::size_t name_bytes,
                const std::uint8_t* value, std::size_t value_bytes, std::uint8_t /*flags*/) {
    const auto stream = find(frame->hd.stream_id);
    if (!stream || !is_request(frame)) return 0;
    stream->head_bytes_ += name_bytes + value_bytes + kBytesBesideHeader;
    if (stream->head_bytes_ > kMaxHeadBytes) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->headers_.emplace_back(std::string(name, name + name_bytes),
                                  std::string(value, value + value_bytes));
    return 0;
  }

  int on_data(std::uint8_t /*flags*/, std::int32_t id, const std::uint8_t* bytes,
              std::size_t count) {
    if (const auto stream = find(id))
      stream->unread_.append(reinterpret_cast<const char*>(bytes), count);
    return nghttp2_session_consume_connection(raw(), count);
  }

  int on_frame(const nghttp2_frame* frame) {
    const auto stream = find(frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)) return 0;
    stream->has_request_ended_ = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    stream->wake();
    if (!is_request(frame)) return 0;
    unfinished_head_ = 0;
    watch_silence();
    arrived_.push_back(stream);
    return 0;
  }

  int on_sent(const nghttp2_frame* frame) {
    const auto stream = find(frame->hd.stream_id);
    const bool is_data = frame->hd.type == NGHTTP2_DATA;
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && !is_data)) return 0;
    stream->is_answered_ = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (stream->is_answered_ || (is_data && stream->unsent_.empty() && !stream->is_ending_))
      in_write_.push_back(stream);
    // The rest of a refused request is not wanted.
    if (stream->is_answered_ && !stream->has_request_ended_)
      return nghttp2_submit_rst_stream(raw(), 0, stream->id_, NGHTTP2_NO_ERROR);
    return 0;
  }

  int on_close(std::int32_t id, std::uint32_t /*error*/) {
    const auto stream = find(id);
    if (!stream) return 0;
    if (!stream->is_answered_) stream->abandon();
    streams_.erase(id);
    if (unfinished_head_ == id) unfinished_head_ = 0;
    watch_silence();
    return 0;
  }

  static ssize_t fill_frame(nghttp2_session* session, std::int32_t id, std::uint8_t* frame,
                            std::size_t room, std::uint32_t* flags, nghttp2_data_source*,
                            void* self) {
    const auto stream = static_cast<Http2Session*>(self)->find(id);
    if (!stream || stream->is_gone_) return NGHTTP2_ERR_DEFERRED;
    std::vector<std::string_view>& unsent = stream->unsent_;
    std::size_t count = 0;
    for (std::string_view& piece : unsent) {
      const std::size_t copied = piece.copy(reinterpret_cast<char*>(frame) + count, room - count);
      piece.remove_prefix(copied);
      count += copied;
    }
    std::erase(unsent, "");
    if (!unsent.empty() || !stream->is_ending_)
      return count > 0 ? static_cast<ssize_t>(count) : ssize_t{NGHTTP2_ERR_DEFERRED};
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (!stream->trailers_.empty()) {
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      const std::vector<nghttp2_nv> trailers = pairs_of(stream->trailers_);
      nghttp2_submit_trailer(session, id, trailers.data(), trailers.size());
    }
    return static_cast<ssize_t>(count);
  }

  // Returns whether the connection goes on.
  bool take(std::string_view bytes) {
    if (has_ended_) return true;
    const bool is_sound = nghttp2_session_mem_recv(raw(), as_octets(bytes), bytes.size()) >= 0;
    // They start at once and may send, which nghttp2 does not allow from its callbacks.
    for (auto& stream : std::exchange(arrived_, {}))
      start_detached(link_->front.io, serve_stream(std::move(stream)));
    if (!is_sound) return false;
    send();
    return nghttp2_session_get_outbound_queue_size(raw()) <= kMaxQueuedFrames;
  }

  // Writes what nghttp2 has to say, for as long as it has any. Never call it from a callback.
  // NOLINTBEGIN(misc-no-recursion): the handler runs later
  void send() {
    if (!outgoing_.empty() || has_ended_) return;
    if (link_->front.router.is_draining() && !std::exchange(is_draining_, true))
      nghttp2_submit_goaway(raw(), 0, nghttp2_session_get_last_proc_stream_id(raw()), 0, nullptr,
                            0);
    while (outgoing_.size() < kWriteBytes) {
      const std::uint8_t* bytes = nullptr;
      const ssize_t count = nghttp2_session_mem_send(raw(), &bytes);
      if (count < 0) return close();
      if (count == 0) break;
      outgoing_.append(reinterpret_cast<const char*>(bytes), count);
    }
    if (outgoing_.empty()) return linger_if_done();
    deafness_.allow(std::min(link_->front.limits.body_time, link_->max_patience));
    asio::async_write(link_->stream, asio::buffer(outgoing_),
                      [self = shared_from_this()](boost::system::error_code error, std::size_t) {
                        error ? self->close() : self->on_written();
                      });
  }

  void on_written() {
    deafness_.rest();
    outgoing_.clear();
    for (const auto& stream : in_write_) {
      stream->is_flushed_ = true;
      stream->wake();
    }
    in_write_.clear();
    send();
  }
  // NOLINTEND(misc-no-recursion)

  void linger_if_done() {
    if (nghttp2_session_want_read(raw()) != 0 || nghttp2_session_want_write(raw()) != 0) return;
    end_streams();
    link_->is_lingering = true;
    boost::system::error_code ignored;
    link_->stream.socket().shutdown(Socket::shutdown_send, ignored);
    deafness_.allow(std::min(kLingerTime, link_->max_patience));
  }

  void watch_silence() {
    if (link_->is_surplus) return;  // It keeps its first deadline.
    if (unfinished_head_ != 0) return silence_.allow(link_->head_time());
    streams_.empty() ? silence_.allow(link_->front.limits.keep_alive) : silence_.rest();
  }

  void say_goodbye() {
    nghttp2_session_terminate_session(raw(), NGHTTP2_NO_ERROR);
    send();
  }

  // A slow peer may still be taking our last bytes.
  void close_unless_delivering() {
    const int before = std::exchange(undelivered_bytes_, link_->undelivered_bytes());
    const bool is_moving = undelivered_bytes_ > 0 && undelivered_bytes_ != before;
    link_->is_lingering&& is_moving ? deafness_.allow(kLingerTime) : close();
  }

  void close() {
    link_->is_lingering = false;
    link_->stream.close();
    end_streams();
  }

  void end_streams() {
    const auto self = shared_from_this();  // The streams may be all that keeps it.
    has_ended_ = true;
    for (const auto& [id, stream] : std::exchange(streams_, {})) stream->abandon();
    for (const auto& stream : std::exchange(in_write_, {})) stream->abandon();
  }

  std::shared_ptr<Link> link_;
  std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)> session_;
  Watchdog silence_;   // For a peer that sends nothing.
  Watchdog deafness_;  // For one that reads nothing.
  std::unordered_map<std::int32_t, std::shared_ptr<Http2Stream>> streams_;  // The open ones.
  std::vector<std::shared_ptr<Http2Stream>> arrived_;  // Their heads are whole.
  std::int32_t unfinished_head_ = 0;
  int streams_in_own_place_ = 0;  // One may use the place that the connection has under the limit.
  int surplus_streams_ = 0;
  std::string outgoing_;                                // What is being written.
  std::vector<std::shared_ptr<Http2Stream>> in_write_;  // Those whose last bytes are in it.
  int undelivered_bytes_ = 0;
  bool is_draining_ = false;
  bool has_ended_ = false;
};

Http2Stream::Http2Stream(std::shared_ptr<Http2Session> session, std::int32_t id)
    : session_(std::move(session)), id_(id), timer_(link().front.io) {
  if (!link().is_surplus && session_->streams_in_own_place_ == 0) {
    in_occupancy_.emplace(session_->streams_in_own_place_);
  } else if (!link().is_surplus && link().occupancy.served < link().front.limits.connections) {
    in_occupancy_.emplace(link().occupancy.served);
  } else {
    ++session_->surplus_streams_;
  }
}

Http2Stream::~Http2Stream() {
  if (is_surplus()) --session_->surplus_streams_;
}

Link& Http2Stream::link() const { return *session_->link_; }

std::optional<std::string_view> Http2Stream::header(std::string_view name) const {
  const auto found = std::ranges::find(headers_, name, &decltype(headers_)::value_type::first);
  return found == headers_.end() ? std::nullopt : std::optional<std::string_view>(found->second);
}

void Http2Stream::expect_large_body() {
  if (!is_gone_) nghttp2_session_set_local_window_size(session_->raw(), 0, id_, kLargeWindow);
}

Task<bool> Http2Stream::read(std::string& body, std::size_t size, Clock::time_point deadline) {
  while (true) {
    if (is_gone_) throw Gone();
    const std::size_t count = std::min(size - body.size(), unread_.size());
    body.append(unread_, 0, count);
    unread_.erase(0, count);
    if (!has_request_ended_) {
      nghttp2_session_consume_stream(session_->raw(), id_, count);
      session_->send();
    }
    if (body.size() == size || has_request_ended_) co_return true;
    if (Clock::now() >= deadline) co_return false;
    co_await wait_until(deadline);
  }
}

void Http2Stream::report_leaving(std::shared_ptr<std::atomic<bool>> has_left) {
  has_left_ = std::move(has_left);
}

Task<void> Http2Stream::pause(Clock::duration time) {
  const Clock::time_point deadline = Clock::now() + time;
  while (Clock::now() < deadline) co_await wait_until(deadline);
}

void Http2Stream::write_head(std::span<const Header> headers) {
  if (is_gone_) throw Gone();
  const std::vector<nghttp2_nv> pairs = pairs_of(headers);
  const nghttp2_data_provider body{.read_callback = Http2Session::fill_frame};
  nghttp2_submit_response(session_->raw(), id_, pairs.data(), pairs.size(), &body);
}

Task<void> Http2Stream::write(std::vector<std::string_view> pieces) {
  unsent_ = std::move(pieces);
  nghttp2_session_resume_data(session_->raw(), id_);
  return flush();
}

Task<void> Http2Stream::end(std::vector<std::string_view> pieces,
                            std::span<const Header> trailers) {
  is_ending_ = true;
  trailers_ = trailers;
  return write(std::move(pieces));
}

Task<void> Http2Stream::end_with_head(std::span<const Header> headers) {
  if (is_gone_) throw Gone();
  const std::vector<nghttp2_nv> pairs = pairs_of(headers);
  nghttp2_submit_response(session_->raw(), id_, pairs.data(), pairs.size(), nullptr);
  return flush();
}

Task<void> Http2Stream::flush() {
  std::size_t bytes = 0;
  for (const std::string_view piece : unsent_) bytes += piece.size();
  const Clock::time_point deadline = Clock::now() + link().front.transfer_time(bytes);
  is_flushed_ = false;
  session_->send();
  while (!is_flushed_ && Clock::now() < deadline) co_await wait_until(deadline);
  if (is_flushed_) co_return;
  reset();
  throw Gone();
}

void Http2Stream::reset() {
  if (is_gone_) return;
  abandon();
  nghttp2_submit_rst_stream(session_->raw(), 0, id_, NGHTTP2_CANCEL);
  session_->send();
}

// It also returns whenever the stream changes.
Task<void> Http2Stream::wait_until(Clock::time_point deadline) {
  if (is_gone_) throw Gone();
  timer_.expires_at(deadline);
  boost::system::error_code woken;
  co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
}

// After this nothing reads the pieces or the trailers, which the writer may free.
void Http2Stream::abandon() {
  is_gone_ = true;
  if (has_left_) *has_left_ = true;
  wake();
}

Task<void> serve_http2(std::shared_ptr<Link> link, std::string first) {
  const auto session = std::make_shared<Http2Session>(std::move(link));
  co_await session->run(std::move(first));
}

}  // namespace permuted

#include "server/base/log.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <spdlog/async.h>
#include <spdlog/sinks/null_sink.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kQueuedLines = 2048;
constexpr std::size_t kFileBytes = 4 * kMiB;
// An error may hold a compiler's whole log.
constexpr std::size_t kMaxValueBytes = 2 * kKiB;
constexpr auto kSlowCall = 1s;
// This logger's messages are already formatted as fields.
constexpr const char* kCallLogger = "calls";

// Set once, before any thread starts.
bool is_json = false;
std::shared_ptr<spdlog::logger> call_logger;
int real_standard_error = -1;

// Each field but a line's first starts with a separator.
std::string raw_field(std::string_view name, std::string_view value) {
  return is_json ? fmt::format(",\"{}\":{}", name, value) : fmt::format(" {}={}", name, value);
}

std::string field(std::string_view name, std::string_view value) {
  if (value.empty()) return "";
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c == ':';
  };
  value = value.substr(0, kMaxValueBytes);
  if (!is_json && std::ranges::all_of(value, is_plain)) return raw_field(name, value);
  return raw_field(
      name, nlohmann::json(value).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
}

class LineFormatter : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& event, spdlog::memory_buf_t& out) override {
    const std::string time =
        fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(spdlog::log_clock::to_time_t(event.time)),
                    event.time.time_since_epoch() / 1ms % 1000);
    const auto level = spdlog::level::to_string_view(event.level);
    const std::string_view message(event.payload.data(), event.payload.size());
    const std::string fields =
        field("time", time).substr(1) + field("level", {level.data(), level.size()}) +
        (event.logger_name == kCallLogger ? std::string(message) : field("message", message));
    const std::string line = is_json ? "{" + fields + "}\n" : fields + "\n";
    out.append(line.data(), line.data() + line.size());
  }

  [[nodiscard]] std::unique_ptr<formatter> clone() const override {
    return std::make_unique<LineFormatter>();
  }
};

spdlog::sink_ptr make_sink(const std::string& path) {
  if (!path.empty())
    return std::make_shared<spdlog::sinks::rotating_file_sink_mt>(path, kFileBytes, 1);
  std::FILE* file = fdopen(real_standard_error, "w");
  if (file == nullptr) return std::make_shared<spdlog::sinks::null_sink_mt>();
  return std::make_shared<spdlog::sinks::stdout_sink_base<spdlog::details::console_mutex>>(file);
}

void log_each_line(int pipe_end) {
  std::FILE* lines = fdopen(pipe_end, "r");
  std::array<char, kMaxValueBytes> line{};
  while (std::fgets(line.data(), line.size(), lines) != nullptr)
    spdlog::warn("{}", std::string_view(line.data(), std::strcspn(line.data(), "\n")));
  std::fclose(lines);
}

// The last words of a crash are still in the pipe, or in the queue.
void pause_before_abort(int signal) {
  const timespec moment{.tv_nsec = std::chrono::nanoseconds(200ms).count()};
  nanosleep(&moment, nullptr);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// Libraries and workers write to standard error, and would wait for whoever reads it. So it becomes
// a pipe that never waits, and that is read into the log.
void capture_standard_error() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    fail(Code::kResourceExhausted, "cannot make a pipe: {}", system_message(errno));
  fcntl(ends[1], F_SETFL, O_NONBLOCK);
  dup2(ends[1], STDERR_FILENO);
  close(ends[1]);
  std::thread(log_each_line, ends[0]).detach();
  std::signal(SIGABRT, pause_before_abort);
}

spdlog::level::level_enum level_of(const CallRecord& call) {
  // Clients ask whether a kernel is cached as a matter of course.
  if (call.error != nullptr && call.error->code() == Code::kNotFound && call.method == "GetKernel")
    return spdlog::level::debug;
  if (call.error != nullptr)
    return call.error->code() == Code::kInternal ? spdlog::level::err : spdlog::level::info;
  const bool is_routine = (call.cache.empty() || call.cache == "memory") && call.time < kSlowCall;
  return is_routine ? spdlog::level::debug : spdlog::level::info;
}

}  // namespace

void start_logging(const LogSettings& settings) {
  is_json = settings.is_json;
  real_standard_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  spdlog::init_thread_pool(kQueuedLines, 1);
  const auto logger = std::make_shared<spdlog::async_logger>(
      "events", make_sink(settings.path), spdlog::thread_pool(),
      spdlog::async_overflow_policy::overrun_oldest);
  logger->set_formatter(std::make_unique<LineFormatter>());
  logger->set_level(spdlog::level::from_str(settings.level));
  logger->flush_on(spdlog::level::trace);
  // A full disk must not fill standard error with complaints instead.
  logger->set_error_handler([](const std::string&) {});
  call_logger = logger->clone(kCallLogger);
  spdlog::set_default_logger(logger);
  capture_standard_error();
}

// Once the request to flush has left the queue, the lines before it are written.
void finish_logging() {
  dup2(real_standard_error, STDERR_FILENO);
  call_logger->flush();
  const auto deadline = std::chrono::steady_clock::now() + 1s;
  while (spdlog::thread_pool()->queue_size() > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

void log_warning(const std::string& message) { spdlog::warn("{}", message); }

std::uint64_t dropped_log_lines() { return spdlog::thread_pool()->overrun_counter(); }

void log_call(const CallRecord& call) {
  const spdlog::level::level_enum level = level_of(call);
  if (!call_logger->should_log(level)) return;
  call_logger->log(level,
                   field("message", "call") + field("request_id", call.id) +
                       field("method", call.method) + field("peer", call.peer) +
                       field("code", call.error == nullptr ? "ok" : code_name(call.error->code())) +
                       raw_field("seconds", fmt::format("{:.6f}", call.time.count())) +
                       field("cache", call.cache) + field("key", call.key) +
                       field("error", call.error == nullptr ? "" : call.error->what()));
}

}  // namespace permuted

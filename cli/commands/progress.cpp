#include "cli/commands/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace permuted {

Progress::Progress(std::string label, Int total) : label_(std::move(label)), total_(total) {
  if (isatty(STDERR_FILENO) != 0)
    painter_ = std::jthread([this](const std::stop_token& stop) { keep_drawing(stop); });
}

Progress::~Progress() {
  painter_ = {};
  erase();
}

void Progress::print(const std::string& line) {
  const std::lock_guard lock(terminal_);
  erase();
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void Progress::keep_drawing(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  constexpr Int kWidth = 30;
  const auto start = std::chrono::steady_clock::now();
  std::condition_variable_any pause;
  std::unique_lock lock(terminal_);
  for (auto wait = 400ms; !pause.wait_for(lock, stop, wait, [&] { return stop.stop_requested(); });
       wait = 100ms) {
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
    const Int percent = total_ == 0 ? 0 : std::min<Int>(100, done_ * 100 / total_);
    const std::string bar =
        total_ == 0 ? ""
                    : fmt::format(" [{:<{}}] {:3}%", std::string(percent * kWidth / 100, '#'),
                                  kWidth, percent);
    std::fputs(fmt::format("\r{}{} {:.0f} s\x1b[K", label_, bar, passed.count()).c_str(), stderr);
    is_drawn_ = true;
  }
}

void Progress::erase() {
  if (is_drawn_) std::fputs("\r\x1b[K", stderr);
  is_drawn_ = false;
}

}  // namespace permuted

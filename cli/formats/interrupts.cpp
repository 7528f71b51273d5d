#include "cli/formats/interrupts.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace permuted {
namespace {

constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ};

// A handler may run on any thread. Other values are those of a signal that waits for a step.
constexpr int kOutsideStep = -1;
constexpr int kInStep = -2;
constexpr int kEnding = -3;
std::atomic<int> progress_of_step = kOutsideStep;
std::array<std::atomic<const char*>, 16> temporary_names;

void end_by(int signal) {
  for (const char* name : temporary_names) {
    if (name != nullptr) unlink(name);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void on_ending_signal(int signal) {
  int seen = progress_of_step;
  while ((seen == kOutsideStep || seen == kInStep) &&
         !progress_of_step.compare_exchange_weak(seen, seen == kInStep ? signal : kEnding)) {
  }
  if (seen == kOutsideStep) end_by(signal);
}

// A signal that is ignored, as under nohup, stays so.
void handle_ending_signals(void (*handler)(int)) {
  for (const int signal : kEndingSignals) {
    if (std::signal(signal, handler) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

void finish_step() {
  if (const int signal = progress_of_step.exchange(kOutsideStep); signal != kInStep) end_by(signal);
}

}  // namespace

InterruptGuard::InterruptGuard() { handle_ending_signals(on_ending_signal); }

InterruptGuard::~InterruptGuard() {
  handle_ending_signals(SIG_DFL);
  for (std::atomic<const char*>& name : temporary_names) name = nullptr;
}

void InterruptGuard::remove_at_interrupt(const std::filesystem::path& temporary) {
  temporary_names.at(temporaries_++) = temporary.c_str();
}

void InterruptGuard::without_interrupts(const std::function<void()>& step) {
  // If this fails, another thread is ending the process.
  for (int seen = kOutsideStep; !progress_of_step.compare_exchange_strong(seen, kInStep);) pause();
  try {
    step();
  } catch (...) {
    finish_step();
    throw;
  }
  finish_step();
}

}  // namespace permuted

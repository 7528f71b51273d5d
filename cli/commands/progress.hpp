#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "core/base/integers.hpp"

namespace permuted {

// A line on the terminal that shows how far long work has come. Short work shows none, and nor does
// any when standard error is not a terminal. Safe from any thread.
class Progress {
 public:
  // With a total of zero it shows only the time that has passed.
  Progress(std::string label, Int total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void advance(Int amount = 1) { done_ += amount; }

  // Prints a line of results on standard output, without tangling it with the bar.
  void print(const std::string& line);

 private:
  void keep_drawing(const std::stop_token& stop);
  void erase();

  std::string label_;
  Int total_;
  std::atomic<Int> done_ = 0;
  std::mutex terminal_;
  bool is_drawn_ = false;  // Guarded by terminal_.
  std::jthread painter_;
};

}  // namespace permuted

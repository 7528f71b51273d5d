// Files and processes for tests.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace permuted::test {

class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

 private:
  std::string path_;
};

void write_file(const std::string& path, std::string_view contents);
std::string read_file(const std::string& path);

// Laid over this process's environment. An empty value removes the variable.
using Environment = std::map<std::string, std::string>;

struct Finished {
  int exit_code = 0;  // 128 plus the signal, if one ended it.
  std::string output;
  std::string errors;
};

// Killed when it goes out of scope, unless it was waited for.
class Process {
 public:
  explicit Process(const std::vector<std::string>& command, const Environment& environment = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] std::string errors_so_far() const;
  Finished wait();

 private:
  TemporaryDirectory logs_;
  pid_t pid_ = -1;
};

Finished run(const std::vector<std::string>& command, const Environment& environment = {});

// Polls until the condition holds. The time is generous: it only bounds a failing test.
bool eventually(const std::function<bool()>& condition);

double resident_mib(pid_t pid);

// The folder of the running program, which also holds the programs and libraries that it needs.
std::string program_directory();

}  // namespace permuted::test

// Every file that a command writes goes through Outputs, so that it destroys only what the user
// told it to replace.
#pragma once

#include <list>
#include <vector>

#include "cli/formats/file_kinds.hpp"
#include "cli/formats/files.hpp"
#include "cli/formats/interrupts.hpp"
#include "posix/atomic_file.hpp"

namespace permuted {

// "-", or any name for the file that standard output is.
bool is_standard_output(const std::string& path);

// Under any names. "-" is standard input.
bool is_same_file(const std::string& first, const std::string& second);

// A file that the command reads.
struct Input {
  std::string path;
  // Why no output may replace it. Empty for one whose whole contents go into the result.
  std::string why_kept = "it is an input too";
};
using Inputs = std::vector<Input>;

// A file that is being written. Standard output, a device or a pipe gets all its bytes at the end.
class Output {
 public:
  // Either of these, once.
  std::span<char> allocate(Int bytes);
  void write(std::string_view contents);

 private:
  friend class Outputs;

  void flush();

  std::string path_;
  FileKind kind_{};
  std::filesystem::path target_;  // Where the path's links lead.
  Descriptor replaced_;           // While it is open, replacing the old file takes no time.
  std::optional<AtomicFile> file_;
  std::optional<Mapping> mapping_;
  std::string buffer_;
};

// The outputs of one command. They all appear whole at commit(), or none does.
class Outputs {
 public:
  explicit Outputs(Inputs inputs = {}) : inputs_(std::move(inputs)) {}

  // Lets later outputs lie in a folder that commit() makes, if it does not exist.
  void add_folder(const std::string& path);

  // Call it before any long work. It refuses to replace an input, another output, or a file of
  // another kind. A new file is no more readable than the inputs are.
  Output& add(const std::string& path, FileKind kind);
  // For a flag. With an empty path, what is written goes nowhere.
  Output& add_if_named(const std::string& path, FileKind kind);

  [[nodiscard]] bool use_standard_output() const;

  void commit();

 private:
  void check_claim(const std::string& path, const std::filesystem::path& target) const;
  void open_file(Output& output);
  [[nodiscard]] mode_t mode_of_new_file() const;
  void publish();

  Inputs inputs_;
  std::filesystem::path new_folder_;
  std::filesystem::path staging_;  // The nearest folder above that one that exists.
  std::list<Output> outputs_;
  Output nowhere_;
  InterruptGuard guard_;
};

}  // namespace permuted

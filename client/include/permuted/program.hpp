/// Your own CUDA kernels, compiled once and shared by all processes. Client::compile gives
/// a Program.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <permuted/error.hpp>
#include <string>
#include <type_traits>
#include <vector>

struct CUstream_st;

#pragma GCC visibility push(default)
namespace permuted {

/// A cudaStream_t or a CUstream. Null is the legacy default stream.
using Stream = CUstream_st*;

/// The text may include its headers, <permuted/intrinsics.cuh>, and the CUDA toolkit's headers.
struct ProgramSource {
  std::string text{};
  /// For the log.
  std::string file_name = "kernel.cu";
  /// Where the text's own #include "name" looks first. Empty if it is not from a file.
  std::string directory{};
  /// The text of each header, keyed by the name that #include gives.
  std::map<std::string, std::string> headers{};
  /// Files that are included from here are read at each compile, and sent along as headers.
  std::vector<std::string> include_directories{};
  /// Templates to instantiate, and other kernels that are not extern "C": "scale<float>".
  std::vector<std::string> name_expressions{};
  std::map<std::string, std::string> defines{};
  /// For NVRTC, such as "--use_fast_math". Only those that the manual lists are allowed.
  std::vector<std::string> options{};
  /// Such as "sm_90a", or "compute_90" for PTX. With a name, compiling needs no GPU and no driver.
  /// Empty means that of the current device.
  std::string arch{};
};

/// A file's text, name and directory.
ProgramSource read_program_source(const std::string& path);

struct Dim3 {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;
};

struct LaunchConfig {
  Dim3 grid{};
  Dim3 block{};
  /// Dynamic shared memory. The kernel's limit is raised if need be.
  std::uint32_t shared_bytes = 0;
  Stream stream = nullptr;
};

/// A loaded kernel. Cheap to copy, safe from any thread, and may outlive all that it came from.
class Function {
 public:
  /// Queues the kernel from this process. Each argument is a scalar, a pointer, a struct or a
  /// TensorMap, and must have exactly its parameter's type. From CUDA 12.4 on, their number and
  /// sizes are checked. A grid with a zero in it launches nothing.
  template <class... Arguments>
  void launch(const LaunchConfig& config, const Arguments&... arguments) const {
    static_assert((std::is_trivially_copyable_v<Arguments> && ...),
                  "arguments are copied as bytes");
    const std::array<const void*, sizeof...(Arguments)> values{&arguments...};
    const std::array<std::size_t, sizeof...(Arguments)> sizes{
        sizeof(Arguments)...};  // NOLINT(bugprone-sizeof-expression)
    launch_with(config, values.data(), sizes.data(), values.size());
  }

  /// The same with a pointer to each argument, and its size.
  void launch_with(const LaunchConfig& config, const void* const* values, const std::size_t* sizes,
                   std::size_t count) const;

  /// The size of each parameter. Nothing on a driver before CUDA 12.4.
  [[nodiscard]] const std::optional<std::vector<std::size_t>>& parameter_bytes() const;

 private:
  friend class Program;
  class State;
  explicit Function(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// A compiled source, for one device. Cheap to copy, and safe from any thread.
class Program {
 public:
  /// Finds a kernel by one of the name expressions, or by an extern "C" name.
  [[nodiscard]] Function function(const std::string& name) const;

  /// The compiled code. PTX ends in a NUL.
  [[nodiscard]] const std::string& cubin() const;
  /// NVRTC's warnings.
  [[nodiscard]] const std::string& log() const;
  /// The cache tier in which the daemon found the cubin, or "miss" if it was compiled.
  [[nodiscard]] const std::string& cache() const;

 private:
  friend class Client;
  struct State;
  explicit Program(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace permuted
#pragma GCC visibility pop

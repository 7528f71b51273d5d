#include "client/api/program.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstring>
#include <filesystem>

#include "client/cuda/contexts.hpp"
#include "client/cuda/cubins.hpp"
#include "client/tiers/kernel_store.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "jit/includes/includes.hpp"

namespace permuted {
namespace {

std::optional<std::vector<std::size_t>> parameter_bytes_of(CUkernel kernel) {
  if (driver().get_parameter_info == nullptr) return std::nullopt;
  std::vector<std::size_t> sizes;
  for (std::size_t offset = 0, bytes = 0;; sizes.push_back(bytes)) {
    const CUresult result = driver().get_parameter_info(kernel, sizes.size(), &offset, &bytes);
    if (result == CUDA_ERROR_INVALID_VALUE) return sizes;
    check(result, "query a kernel's parameters");
  }
}

// Most kernels take a pointer first. If this one does not, the driver will not know the result.
const void* first_pointer(const void* const* values, std::span<const std::size_t> sizes) {
  const void* pointer = nullptr;
  if (!sizes.empty() && sizes[0] == sizeof pointer)
    std::memcpy(static_cast<void*>(&pointer), values[0], sizeof pointer);
  return pointer;
}

std::string to_string(const Dim3& size) {
  return fmt::format("({}, {}, {})", size.x, size.y, size.z);
}

}  // namespace

struct Program::State {
  v1::CompileResponse response;
  int device = 0;
  std::exception_ptr why_no_device;
};

class Function::State {
 public:
  State(std::string name, CUkernel kernel, int device)
      : parameter_bytes(parameter_bytes_of(kernel)),
        name_(std::move(name)),
        kernel_(kernel),
        device_(device) {}

  void launch(const LaunchConfig& config, const void* const* values,
              std::span<const std::size_t> sizes) {
    if (parameter_bytes && !std::ranges::equal(*parameter_bytes, sizes)) {
      reject("arguments: they have ({}) bytes, but {} takes ({})", fmt::join(sizes, ", "), name_,
             fmt::join(*parameter_bytes, ", "));
    }
    const auto& [grid, block, shared_bytes, stream] = config;
    if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
    const ContextScope scope({device_, stream, first_pointer(values, sizes)});
    if (const int bytes = static_cast<int>(std::min<Int>(shared_bytes, kGiB));
        bytes > shared_limit_)
      shared_limit_ = allow_shared_bytes(kernel_, device_, bytes);
    const CUresult result = driver().cuLaunchKernel(
        reinterpret_cast<CUfunction>(kernel_), grid.x, grid.y, grid.z, block.x, block.y, block.z,
        shared_bytes, stream, const_cast<void**>(values), nullptr);
    if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
      reject_shape(config);
    check(result, "launch the kernel");
  }

  const std::optional<std::vector<std::size_t>> parameter_bytes;

 private:
  [[noreturn]] void reject_shape(const LaunchConfig& config) const {
    int threads = 0;
    check(driver().cuKernelGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel_,
                                        device_),
          "query a kernel");
    reject(
        "launch: the driver refuses the grid {} with the block {}; a block of {} has 1 to {} "
        "threads and a z up to 64, "
        "and a grid's y and z go up to 65535",
        to_string(config.grid), to_string(config.block), name_, threads);
  }

  std::string name_;
  CUkernel kernel_;
  int device_;
  std::atomic<int> shared_limit_ = 0;
};

ProgramSource read_program_source(const std::string& path) {
  const std::filesystem::path file(path);
  return {.text = read_source_file(path),
          .file_name = file.filename(),
          .directory = file.has_parent_path() ? file.parent_path() : "."};
}

v1::CompileRequest compile_request(const ProgramSource& source,
                                   std::function<void(const std::string& path)> on_read) {
  Headers headers = source.headers;
  std::string text = source.text;
  gather_headers(text,
                 {.own_folder = source.directory,
                  .folders = source.include_directories,
                  .defines = source.defines,
                  .on_read = std::move(on_read)},
                 headers);
  v1::CompileRequest request;
  request.set_source(as_utf8(text));
  request.set_file_name(as_utf8(source.file_name));
  for (const auto& [name, header] : headers)
    (*request.mutable_headers())[as_utf8(name)] = as_utf8(header);
  for (const auto& [name, value] : source.defines)
    (*request.mutable_defines())[as_utf8(name)] = as_utf8(value);
  for (const std::string& name : source.name_expressions)
    request.add_name_expressions(as_utf8(name));
  for (const std::string& option : source.options) request.add_options(as_utf8(option));
  request.set_arch(as_utf8(source.arch));
  return request;
}

Program Client::compile(const ProgramSource& source) const {
  v1::CompileRequest request = compile_request(source);
  const auto state = std::make_shared<Program::State>();
  try {
    state->device = store_->device();
  } catch (const Error&) {
    if (source.arch.empty()) throw;
    state->why_no_device = std::current_exception();
  }
  if (source.arch.empty()) request.set_arch(architecture_of(state->device));
  state->response = store_->source().compile(request);
  return Program(state);
}

Function Program::function(const std::string& name) const {
  if (state_->why_no_device) std::rethrow_exception(state_->why_no_device);
  const v1::CompileResponse& response = state_->response;
  const auto lowered = response.lowered_names().find(name);
  const std::string& entry = lowered == response.lowered_names().end() ? name : lowered->second;
  return Function(std::make_shared<Function::State>(
      name, load_kernel(response.key(), response.cubin(), entry, state_->device), state_->device));
}

const std::string& Program::cubin() const { return state_->response.cubin(); }
const std::string& Program::log() const { return state_->response.log(); }
const std::string& Program::cache() const { return state_->response.cache(); }

void Function::launch_with(const LaunchConfig& config, const void* const* values,
                           const std::size_t* sizes, std::size_t count) const {
  state_->launch(config, values, {sizes, count});
}

const std::optional<std::vector<std::size_t>>& Function::parameter_bytes() const {
  return state_->parameter_bytes;
}

}  // namespace permuted

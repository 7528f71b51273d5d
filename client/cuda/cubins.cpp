#include "client/cuda/cubins.hpp"

#include <unordered_map>

#include "client/cuda/contexts.hpp"
#include "client/cuda/locks.hpp"
#include "core/base/error.hpp"

namespace permuted {
namespace {

void check_load(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  check(result, fmt::format("load a kernel (the driver supports CUDA {}; the daemon's NVRTC may "
                            "not be of a later major version)",
                            cuda_version_text(driver().version)));
}

// By key. Written under both locks, so either is enough to read it.
std::unordered_map<std::string, CUlibrary> libraries;

CUlibrary library_of(const std::string& key, std::string_view cubin) {
  const Driver& cuda = driver();
  const std::lock_guard loading(loading_lock());
  if (const auto found = libraries.find(key); found != libraries.end()) return found->second;
  // The driver wants it aligned, and PTX with a zero at its end.
  const std::string image(cubin);
  CUlibrary library = nullptr;
  check_load(
      cuda.cuLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  const std::lock_guard inserting(table_lock());
  return libraries[key] = library;
}

}  // namespace

CUkernel load_kernel(const std::string& key, std::string_view cubin, const std::string& entry,
                     int device) {
  const ContextScope scope(device);
  const RelaxedCapture relaxed;
  CUkernel kernel = nullptr;
  const CUresult found =
      driver().cuLibraryGetKernel(&kernel, library_of(key, cubin), entry.c_str());
  if (found == CUDA_ERROR_NOT_FOUND) {
    fail(Code::kNotFound,
         "name: there is no kernel {}; one that is not extern \"C\" must be among the name "
         "expressions",
         in_quotes(entry));
  }
  check_load(found);
  // The driver loads code lazily, so load it now, or the first launch would pay for it.
  CUfunction function = nullptr;
  if (scope.has_context()) check_load(driver().cuKernelGetFunction(&function, kernel));
  return kernel;
}

void load_cubin(const std::string& key, std::string_view cubin) {
  const RelaxedCapture relaxed;
  library_of(key, cubin);
}

int allow_shared_bytes(CUkernel kernel, int device, int bytes) {
  constexpr CUfunction_attribute kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  const RelaxedCapture relaxed;
  const std::lock_guard lock(loading_lock());
  int limit = 0;
  check(driver().cuKernelGetAttribute(&limit, kLimit, kernel, device), "query a kernel");
  if (bytes <= limit) return limit;
  const CUresult result = driver().cuKernelSetAttribute(kLimit, bytes, kernel, device);
  if (result == CUDA_ERROR_INVALID_VALUE)
    reject("shared_bytes: {} is more than this kernel can have on cuda:{}",
           static_cast<unsigned>(bytes), device);
  check(result, "give a kernel its shared memory");
  return bytes;
}

}  // namespace permuted

#include "server/service/programs.hpp"

#include "jit/nvrtc/compilation.hpp"
#include "jit/requests.hpp"

namespace permuted {

Task<v1::CompileResponse> compile_program(const v1::CompileRequest& request,
                                          const std::string& arch, asio::thread_pool& threads,
                                          Compiler& compiler, KernelCache& cache,
                                          Reservation& buffers) {
  // The headers are held here, in the worker's job, and in that job's encoding.
  constexpr Int kCopies = 3;
  internal::Compilation compilation;
  const Disposal disposal(compilation, true);
  KernelCache::Found found;
  std::optional<Key> key;
  // It goes round again only if NVRTC was replaced meanwhile.
  while (!found.compiled) {
    const Compiler::Library library = *co_await compiler.library_for(arch);
    const auto prepare = [&] {
      compilation = users_compilation(request, arch, library, compiler.time_limit());
      return std::optional(kernel_key(compilation, library.identity()));
    };
    key = co_await offload(threads, prepare);
    buffers.raise_to(kCopies * static_cast<Int>(compilation.ByteSizeLong()));
    found = co_await cache.get(*key, compilation);
  }
  v1::CompileResponse response = compile_response(request, *found.compiled, arch);
  response.set_key(key->text());
  response.set_cache(std::string(found.tier));
  co_return response;
}

}  // namespace permuted

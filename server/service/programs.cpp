#include "server/service/programs.hpp"

#include "jit/nvrtc/compilation.hpp"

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
  v1::CompileResponse response;
  // It goes round again only if NVRTC was replaced meanwhile.
  while (!found.compiled) {
    const Compiler::Library library = *co_await compiler.library();
    const auto prepare = [&] {
      compilation = users_compilation(request, arch, library, compiler.time_limit());
      return std::optional(kernel_key(compilation, library.identity()));
    };
    const std::optional<Key> key = co_await offload(threads, prepare);
    buffers.raise_to(kCopies * static_cast<Int>(compilation.ByteSizeLong()));
    response.set_key(key->text());
    found = co_await cache.get(*key, compilation);
  }
  response.set_cubin(found.compiled->cubin());
  for (int i = 0; i < request.name_expressions_size(); ++i)
    (*response.mutable_lowered_names())[request.name_expressions(i)] =
        found.compiled->lowered_names(i);
  response.set_log(found.compiled->log());
  response.set_cache(std::string(found.tier));
  response.set_arch(arch);
  co_return response;
}

}  // namespace permuted

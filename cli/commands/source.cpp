// compile --source
#include <fmt/format.h>

#include "cli/commands/commands.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/outputs.hpp"
#include "cli/formats/text.hpp"
#include "client/api/open_source.hpp"
#include "client/api/program.hpp"
#include "client/transport/channel.hpp"
#include "core/base/error.hpp"

namespace permuted {
namespace {

ProgramSource read(const SourceOptions& options) {
  ProgramSource source = read_program_source(options.path == "-" ? "/dev/stdin" : options.path);
  if (options.path == "-") source.directory = ".";
  source.include_directories = options.include_directories;
  source.name_expressions = options.name_expressions;
  source.options = options.options;
  for (const std::string& define : options.defines) {
    const std::size_t equals = define.find('=');
    source.defines[define.substr(0, equals)] =
        equals == std::string::npos ? "1" : define.substr(equals + 1);
  }
  return source;
}

void compile_for_one(const CommonOptions& common, const KernelOptions& options,
                     const v1::CompileRequest& request, const Inputs& inputs) {
  Outputs outputs(inputs);
  Output& cubin = outputs.add_if_named(options.cubin_path, FileKind::kCubin);
  const v1::CompileResponse response = open_source(common.client)->compile(request);
  fmt::print(stderr, "{}", response.log());
  cubin.write(as_file(response.cubin()));
  outputs.commit();
  if (outputs.use_standard_output()) return;
  const std::map<std::string, std::string> names(response.lowered_names().begin(),
                                                 response.lowered_names().end());
  if (common.json) {
    return fmt::print("{}\n", to_line({{"key", response.key()},
                                       {"cache", response.cache()},
                                       {"arch", response.arch()},
                                       {"cubin_bytes", response.cubin().size()},
                                       {"lowered_names", names},
                                       {"log", response.log()}}));
  }
  fmt::print("{} for {}, {}, cache: {}\nkey {}\n", request.file_name(), response.arch(),
             format_bytes(std::ssize(response.cubin())), response.cache(), response.key());
  for (const auto& [expression, lowered] : names) fmt::print("{} is {}\n", expression, lowered);
}

}  // namespace

void compile_source_command(const CommonOptions& common, const KernelOptions& options,
                            const std::vector<std::string>& architectures) {
  Inputs inputs{{options.source.path, "it is the source"}};
  v1::CompileRequest request = compile_request(read(options.source), [&](const std::string& path) {
    inputs.push_back({path, "it is a header of the source"});
  });
  for (const std::string& arch : architectures) {
    request.set_arch(arch);
    compile_for_one(common, options, request, inputs);
  }
}

}  // namespace permuted

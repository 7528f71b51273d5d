// The flags of each command. What the commands do is in commands.hpp.
#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "core/error.hpp"
#include "core/problem.hpp"
#include "server/cli/commands.hpp"
#include "server/cli/serve_command.hpp"
#include "server/cli/text.hpp"

namespace permuted {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;

using Strings = std::vector<std::string>;

CLI::Option* add_integers(CLI::App& command, const std::string& flag, std::vector<Int>& values,
                          const std::string& help) {
  const auto read = [flag, &values](const std::string& text) {
    values = parse_integers(flag, text);
  };
  return command.add_option_function<std::string>(flag, read, help)->type_name("LIST");
}

// An option that may be repeated, and takes one value each time.
void add_repeated(CLI::App& command, const std::string& flag, const std::string& form,
                  const std::string& help, const std::function<void(const Strings&)>& read) {
  command.add_option_function<Strings>(flag, read, help)->type_name(form)->allow_extra_args(false);
}

void add_order_flags(CLI::App& command, Permutation& permutation) {
  add_integers(command, "--axes", permutation.axes, "As in numpy.transpose; a matrix needs none");
  command.add_option("--pattern", permutation.pattern,
                     "An einops pattern, such as 'b h w c -> b c h w'");
  add_repeated(command, "--size", "NAME=N", "The extent of a pattern axis",
               [&](const Strings& sizes) { permutation.sizes = parse_sizes(sizes); });
  command.add_option("--layout,--source-layout", permutation.source_layout,
                     "Of the source, as CuTe prints it, with a top-level mode for each axis");
  command.add_option("--destination-layout", permutation.destination_layout,
                     "Likewise, of the result");
}

void add_stage_flags(CLI::App& app, Permutation& permutation, StageFlags& flags) {
  CLI::App& command = *app.add_option_group("Casts, padding and pages");
  const std::string tensor = "FILE.npy|DTYPE:SHAPE";
  command.add_option("--to", permutation.destination_dtype, "Cast to this type")
      ->type_name("DTYPE");
  command.add_option("--scale", flags.scale, "Multiply by this")->type_name("NUMBER|" + tensor);
  command.add_option("--bias", flags.bias, "Then add this")->type_name("NUMBER|" + tensor);
  command.add_flag("--conjugate", permutation.conjugates, "Conjugate complex numbers");
  command.add_flag_callback(
      "--no-saturate", [&permutation] { permutation.saturates = false; },
      "Let float8 overflow, and integers wrap");
  add_integers(command, "--pad-to", permutation.padded_shape,
               "First extend the source to this shape");
  command.add_option("--fill", permutation.fill, "The value of padding (default 0)");
  command.add_option("--pages", flags.source_pages, "Indices of the source's pages")
      ->type_name(tensor);
  command.add_option("--destination-pages", flags.destination_pages, "Likewise, of the result's")
      ->type_name(tensor);
  command.add_option("--page-axis", flags.page_axis, "Of the source (default 0)");
  command.add_option("--destination-extent", flags.destination_extent,
                     "The result's pages (default as many as the source's)");
  command.add_flag("--in-place", permutation.in_place, "Permute each page within its own bytes");
}

void add_strategy_flag(CLI::App& command, std::string& strategy) {
  command.add_option("--strategy", strategy, "auto, tiled, direct, generic or tma");
}

void add_problem_flags(CLI::App& command, KernelOptions& options) {
  Permutation& permutation = options.permutation;
  const CLI::Option* shape =
      add_integers(command, "--shape", permutation.shape,
                   "Of the source, such as 8,16 or 8x16; a layout can stand for it");
  const CLI::Option* dtype =
      command.add_option("--dtype", permutation.dtype, "Such as float16 or bf16");
  command.parse_complete_callback([shape, dtype, &options] {
    if (!options.source.path.empty()) return;
    const bool has_layout =
        !(options.permutation.source_layout + options.permutation.destination_layout).empty();
    if (shape->empty() && !has_layout) throw CLI::RequiredError("--shape");
    if (dtype->empty()) throw CLI::RequiredError("--dtype");
  });
  add_order_flags(command, permutation);
  add_integers(command, "--strides", permutation.source_strides,
               "Of the source, in elements (default dense)");
  add_integers(command, "--destination-strides", permutation.destination_strides,
               "Of the result, in elements (default dense)");
  command.add_option("--alignment", permutation.source_alignment,
                     "Of the source pointer, in bytes (default 256)");
  command.add_option("--destination-alignment", permutation.destination_alignment,
                     "Of the destination pointer");
  add_strategy_flag(command, options.strategy);
  command.add_option("--list", permutation.list_length, "One launch moves this many such tensors");
  add_stage_flags(command, permutation, options.stages);
}

void add_source_flags(CLI::App& command, SourceOptions& source) {
  CLI::Option* path =
      command
          .add_option("--source", source.path, "Compile your own CUDA file in place of a problem")
          ->type_name("FILE");
  for (const char* flag : {"--shape", "--dtype", "--axes", "--pattern", "--layout",
                           "--destination-layout", "--strategy", "--save-source"})
    path->excludes(flag);
  const auto add_list = [&](const std::string& flag, Strings& list, const std::string& form,
                            const std::string& help) {
    command.add_option(flag, list, help)->type_name(form)->allow_extra_args(false)->needs(path);
  };
  add_list("-I,--include", source.include_directories, "DIR",
           "Where its headers are, beside its own folder");
  add_list("-D,--define", source.defines, "NAME[=VALUE]", "A macro");
  add_list("--name", source.name_expressions, "EXPRESSION",
           "A template to instantiate, such as 'scale<float>'");
  add_list("--option", source.options, "OPTION", "For NVRTC, as in --option=--use_fast_math");
}

// A closed one would be given to the next file that we open, and messages would land in that file.
void reserve_standard_descriptors() {
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "permuted " PERMUTED_VERSION);
    app_.require_subcommand(1);
    add_common_flags(app_);
    add_run();
    add_kernel_commands();
    add_layout();
    add_tma();
    add_bench();
    add_warm();
    client_command("status", "Show the daemon, its GPUs and its cache",
                   [this] { status_command(common_); });
    client_command("stop", "Stop the daemon, once it has answered what is in flight",
                   [this] { stop_command(common_); });
    add_cache();
    add_serve_commands(app_);
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      return EXIT_SUCCESS;
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0 && lacks_a_command()) fmt::print(stderr, "{}", app_.help());
      return app_.exit(error) == 0 ? EXIT_SUCCESS : kExitBadInput;
    }
  }

 private:
  [[nodiscard]] bool lacks_a_command() const {
    const CLI::App* chosen = &app_;
    while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
    return chosen->get_require_subcommand_min() > 0;
  }

  void add_common_flags(CLI::App& command) {
    command.add_option(
        "--server", common_.client.server,
        "unix:PATH or http://HOST:PORT (default $PERMUTED_SERVER, or a private daemon)");
    add_json_flag(command);
  }

  void add_json_flag(CLI::App& command) {
    command.add_flag_callback(
        "--json", [this] { common_.json = true; }, "Print one JSON object a result");
  }

  CLI::App& client_command(const std::string& name, const std::string& help,
                           const std::function<void()>& action) {
    CLI::App& command = *app_.add_subcommand(name, help)->callback(action);
    add_common_flags(command);
    return command;
  }

  void add_run() {
    CLI::App& command =
        client_command("run", "Permute a .npy file", [this] { run_command(common_, run_); });
    command.add_option("input", run_.input, "The .npy file to read, or - for standard input")
        ->required();
    command.add_option("output", run_.output, "The .npy file to write, or - for standard output")
        ->required();
    add_order_flags(command, run_.order);
    add_integers(command, "--shape", run_.order.shape,
                 "For --layout blocked_scales: the shape before blocking");
    command.add_option("--dtype", run_.order.dtype,
                       "What the file's elements are, where NumPy has no name for it");
    add_stage_flags(command, run_.order, run_.stages);
    command.add_option("--device", run_.device, "auto, cpu or cuda:N");
  }

  void add_kernel_commands() {
    const std::string arch_help = "Such as sm_90 (default the daemon's GPU)";
    CLI::App& compile =
        client_command("compile", "Get a kernel into the cache; needs no GPU", [this] {
          (kernel_.source.path.empty() ? compile_command : compile_source_command)(common_,
                                                                                   kernel_);
        });
    add_problem_flags(compile, kernel_);
    compile.add_option("--arch", kernel_.arch, arch_help);
    compile.add_option("--save-cubin", kernel_.cubin_path, "Write the cubin here")
        ->type_name("FILE");
    compile.add_option("--save-source", kernel_.source_path, "Write the generated source here")
        ->type_name("FILE");

    add_source_flags(compile, kernel_.source);

    CLI::App& explain = client_command("explain", "Show the plan, and why other strategies lost",
                                       [this] { explain_command(common_, kernel_); });
    add_problem_flags(explain, kernel_);
    explain.add_option("--arch", kernel_.arch, arch_help);

    CLI::App& tune = client_command("tune", "Time candidate kernels on a GPU, and store the winner",
                                    [this] { tune_command(common_, kernel_); });
    add_problem_flags(tune, kernel_);
    tune.add_option("--device", kernel_.device, "cuda:N (default the daemon's first)");
  }

  void add_layout() {
    CLI::App& command = client_command("layout", "Show a CuTe layout's offsets and bank conflicts",
                                       [this] { layout_command(common_, layout_); });
    command.add_option("layout", layout_.text, "Such as 'SW_3_3_3 o 0 o (8,64):(64,1)'")
        ->required();
    command.add_option("--dtype", layout_.dtype,
                       "For the banks (default 16 bits, or what its pointer says)");
    command.add_option("--svg", layout_.svg_path, "Draw it here, coloured by bank")
        ->type_name("FILE");
    command.add_flag("--summary", layout_.is_summary, "Leave the offsets out");
  }

  void add_tma() {
    CLI::App& command = client_command("tma", "Check and plan a TMA descriptor; needs no GPU",
                                       [this] { tma_command(common_, tma_); });
    TensorDescriptor& descriptor = tma_.descriptor;
    command.add_option("--dtype", descriptor.dtype, "Such as float16 or bf16")->required();
    add_integers(command, "--shape", descriptor.shape, "Outermost first")->required();
    add_integers(command, "--strides", descriptor.strides, "In elements (default dense)");
    add_integers(command, "--block", descriptor.block_shape,
                 "Powers of two; split into boxes if need be");
    add_integers(command, "--box", tma_.box,
                 "In place of --block: exactly one box, of any extents");
    const auto read_address = [&descriptor](const std::string& text) {
      descriptor.base = as_pointer(parse_address_number("--address", text));
    };
    command.add_option_function<std::string>("--address", read_address,
                                             "Of the tensor (default 0)");
    command.add_option(
        "--swizzle", descriptor.swizzle_bytes,
        "0, 32, 64 or 128 bytes (default the widest that fits a block; 0 for a box)");
    command.add_option("--padding", descriptor.padding, "zero or nan")->capture_default_str();
    command.add_option("--arch", tma_.arch)->capture_default_str();
    command.add_option("--name", tma_.name, "The namespace of the generated source")
        ->capture_default_str();
    command.add_option("--save-source", tma_.source_path, "Write that source here")
        ->type_name("FILE");
  }

  void add_bench() {
    CLI::App& command =
        client_command("bench", "Check and time cases on a GPU, beside a plain copy",
                       [this] { bench_command(common_, bench_); });
    command.add_option("cases", bench_.paths, "Files with one JSON object a line")->required();
    command.add_option("--suite", bench_.suites, "Only these suites")
        ->delimiter(',')
        ->allow_extra_args(false);
    command.add_option("--device", bench_.device, "cuda:N");
    command.add_flag("--tune", bench_.tunes, "Tune each case first");
    add_strategy_flag(command, bench_.strategy);
  }

  void add_warm() {
    CLI::App& command = client_command("warm", "Compile the kernels of many cases ahead of time",
                                       [this] { warm_command(common_, warm_); });
    command.add_option("cases", warm_.paths, "Files with one JSON object a line")->required();
    command
        .add_option("--arch", warm_.architectures,
                    "Such as sm_80,sm_90 (default the daemon's GPUs)")
        ->delimiter(',')
        ->allow_extra_args(false);
    add_repeated(command, "--range", "AXIS=FIRST..LAST",
                 "Extents of an axis, for cases with no ranges of their own",
                 [this](const Strings& ranges) {
                   for (const std::string& range : ranges)
                     warm_.ranges.push_back(parse_range(range));
                 });
  }

  void add_cache() {
    CLI::App& cache = *app_.add_subcommand("cache", "List, verify or clear a cache directory");
    cache.require_subcommand(1);
    const auto add_flags = [this](CLI::App& command) {
      command.add_option("--cache-dir", cache_.directory, "(default as for serve)")
          ->type_name("DIR");
      add_json_flag(command);
    };
    const auto add = [&](const char* name, const char* help, auto action) -> CLI::App& {
      CLI::App& command = *cache.add_subcommand(name, help);
      add_flags(*command.callback([this, action] { action(common_, cache_); }));
      return command;
    };
    add_flags(cache);
    add("list", "Show each kernel and tuning record", list_cache_command);
    add("verify", "Check every entry; fails if one is bad", verify_cache_command)
        .add_flag("--remove", cache_.removes_damaged, "Remove the damaged ones");
    add("clear", "Remove the kernels", clear_cache_command)
        .add_flag("--tuning", cache_.clears_tuning, "Remove the tuning records too");
  }

  CLI::App app_{"Changes the memory layout of GPU tensors at the speed of a plain copy.",
                "permuted"};
  CommonOptions common_;
  RunOptions run_;
  KernelOptions kernel_;
  LayoutOptions layout_;
  TmaOptions tma_;
  BenchOptions bench_;
  WarmOptions warm_;
  CacheOptions cache_;
};

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) {
  try {
    permuted::reserve_standard_descriptors();
    const int code = permuted::CommandLine().run(argc, argv);
    if (std::fflush(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write the output");
    return code;
  } catch (const std::exception& exception) {
    const permuted::Error error = permuted::as_error(exception);
    std::fflush(stdout);
    std::fprintf(stderr, "permuted: %s\n", error.what());
    return error.code() == permuted::Code::kInvalidArgument ? permuted::kExitBadInput
                                                            : permuted::kExitFailed;
  }
}

// The flags of each command. What the commands do is in commands.hpp.
#include "cli/flags/command_line.hpp"

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "cli/commands/commands.hpp"
#include "cli/flags/evaluate_flags.hpp"
#include "cli/flags/quantize_flags.hpp"
#include "cli/flags/request_flags.hpp"
#include "cli/flags/serve_command.hpp"
#include "cli/formats/text.hpp"
#include "client/sources/settings.hpp"
#include "core/base/error.hpp"
#include "core/lower/problem.hpp"
#include "jit/planner/strategy.hpp"

namespace permuted {
namespace {

using Strings = std::vector<std::string>;

void add_strategy_flag(CLI::App& command, std::string& strategy) {
  command.add_option("--strategy", strategy, "One of " + strategy_names());
}

void add_problem_flags(CLI::App& command, KernelOptions& options) {
  add_field_flags(command, FlagGroup::kTensor, options.permutation);
  add_field_flags(command, FlagGroup::kOrder, options.permutation);
  add_strategy_flag(command, options.strategy);
  add_stage_flags(command, options.permutation, options.operands);
  add_expression_flags(command, options);
  command.parse_complete_callback([&command, &options] {
    if (!options.source.path.empty() || options.expression) return;
    const bool has_layout =
        !(options.permutation.source_layout + options.permutation.destination_layout).empty();
    if (command.count("--shape") == 0 && !has_layout) throw CLI::RequiredError("--shape");
    if (command.count("--dtype") == 0) throw CLI::RequiredError("--dtype");
  });
}

void add_source_flags(CLI::App& command, SourceOptions& source) {
  CLI::Option* path =
      command
          .add_option("--source", source.path, "Compile your own CUDA file in place of a problem")
          ->type_name("FILE");
  for (const char* flag :
       {"--shape", "--dtype", "--axes", "--pattern", "--layout", "--destination-layout",
        "--strategy", "--save-source", "--exact", "--expression"})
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

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "permuted " PERMUTED_VERSION);
    app_.require_subcommand(1);
    add_common_flags(app_);
    add_run();
    add_evaluate_flags(client_command("evaluate", "Work out an expression over .npy files",
                                      [this] { evaluate_command(common_, evaluate_); }),
                       evaluate_);
    add_quantize_commands();
    add_kernel_commands();
    add_layout();
    add_tma();
    add_bench();
    add_warm();
    add_save_cases();
    client_command("doctor", "Check this machine, and say what to do about each fault",
                   [this] { doctor_command(common_); });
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
        "unix:PATH, http[s]://HOST:PORT, or local for none (default $PERMUTED_SERVER, "
        "or a private daemon)");
    add_json_flag(command);
  }

  void add_json_flag(CLI::App& command) {
    command.add_flag_callback(
        "--json", [this] { common_.json = true; }, "Print one JSON object a result");
  }

  CLI::App& client_command(const std::string& name, const std::string& help,
                           const std::function<void()>& action) {
    CLI::App& command = *app_.add_subcommand(name, help)->callback([this, action] {
      choose_cache_directory();
      action();
    });
    add_common_flags(command);
    command
        .add_option("--cache-dir", cache_.directory,
                    "The private daemon's (default $PERMUTED_CACHE_DIR)")
        ->type_name("DIR");
    return command;
  }

  // The private daemon inherits the variable.
  void choose_cache_directory() const {
    if (cache_.directory.empty()) return;
    if (names_a_daemon(common_.client))
      reject("--cache-dir: a named daemon has its own; leave out --server and PERMUTED_SERVER");
    setenv("PERMUTED_CACHE_DIR", cache_.directory.c_str(), 1);
  }

  void compile_for_each_architecture() {
    Strings architectures;
    boost::split(architectures, kernel_.arch, boost::is_any_of(", "), boost::token_compress_on);
    if (architectures.size() > 1 && !(kernel_.cubin_path + kernel_.source_path).empty())
      reject("--arch: name only one, since its kernel is to be saved");
    (kernel_.source.path.empty() ? compile_command : compile_source_command)(common_, kernel_,
                                                                             architectures);
  }

  void add_run() {
    CLI::App& command =
        client_command("run", "Permute a .npy file", [this] { run_command(common_, run_); });
    command.add_option("input", run_.input, "The .npy file to read, or - for standard input")
        ->required();
    command.add_option("output", run_.output, "The .npy file to write, or - for standard output")
        ->required();
    add_field_flags(command, FlagGroup::kOrder, run_.order);
    add_integers(command, "--shape", run_.order.shape,
                 "For --layout blocked_scales: the shape before blocking");
    command.add_option("--dtype", run_.order.dtype,
                       "What the file's elements are, where NumPy has no name for it");
    add_stage_flags(command, run_.order, run_.operands);
    command
        .add_option("--onto", run_.onto, "What the output holds at first, for --beta or for pages")
        ->type_name("FILE.npy");
    command.add_option("--device", run_.device, "auto, cpu or cuda:N");
  }

  void add_quantize_commands() {
    add_quantize_flags(client_command("quantize", "Quantise a .npy file into a folder of them",
                                      [this] { quantize_command(common_, quantize_); }),
                       quantize_);
    add_dequantize_flags(client_command("dequantize", "Turn such a folder back into one file",
                                        [this] { dequantize_command(common_, quantize_); }),
                         quantize_);
  }

  void add_kernel_commands() {
    const std::string arch_help = "Such as sm_90 (default the daemon's GPU)";
    CLI::App& compile = client_command("compile", "Get a kernel into the cache; needs no GPU",
                                       [this] { compile_for_each_architecture(); });
    add_problem_flags(compile, kernel_);
    compile.add_option("--arch", kernel_.arch, "Such as sm_80,sm_90 (default the daemon's GPU)");
    compile.add_option("--save-cubin", kernel_.cubin_path, "Write the cubin here")
        ->type_name("FILE");
    compile.add_option("--save-source", kernel_.source_path, "Write the generated source here")
        ->type_name("FILE");

    compile.add_flag("--exact", kernel_.is_exact,
                     "For this shape alone, not for its class of sizes");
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
    command.add_option("--tier", bench_.tier, "built-in, class or exact")->capture_default_str();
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
    command.add_flag("--exact", warm_.is_exact, "Also each case's exact kernel, for its own shape");
    command
        .add_option("--pack", warm_.pack_path,
                    "Write the class and exact kernels to this file, for $PERMUTED_PACK")
        ->type_name("FILE")
        ->check([](const std::string& path) { return path.empty() ? "the name is empty" : ""; });
    add_repeated(command, "--range", "AXIS=FIRST..LAST",
                 "Extents of an axis, for cases with no ranges of their own",
                 [this](const Strings& ranges) {
                   for (const std::string& range : ranges)
                     warm_.ranges.push_back(parse_range(range));
                 });
  }

  void add_save_cases() {
    CLI::App& command = *app_.add_subcommand("save-cases")->group("");
    command.callback([this] { save_cases_command(save_cases_); });
    command.add_option("--journal", save_cases_.journal);
    command.add_option("output", save_cases_.output)->required();
    command.add_option("kept", save_cases_.kept);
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
    const auto add_pack_flag = [this](CLI::App& command) {
      return command
          .add_option("pack,--pack", cache_.pack, "A pack, in place of the cache directory")
          ->type_name("FILE")
          ->excludes("--cache-dir");
    };
    add_pack_flag(add("list", "Show each kernel and tuning record", list_cache_command));
    CLI::App& verify =
        add("verify", "Check every entry; fails if one is bad", verify_cache_command);
    add_pack_flag(verify)->excludes(
        verify.add_flag("--remove", cache_.removes_damaged, "Remove the damaged ones"));
    add("clear", "Remove the kernels", clear_cache_command)
        .add_flag("--tuning", cache_.clears_tuning, "Remove the tuning records too");
  }

  CLI::App app_{"Changes the memory layout of GPU tensors at the speed of a plain copy.",
                "permuted"};
  CommonOptions common_;
  RunOptions run_;
  EvaluateOptions evaluate_;
  QuantizeOptions quantize_;
  KernelOptions kernel_;
  LayoutOptions layout_;
  TmaOptions tma_;
  BenchOptions bench_;
  WarmOptions warm_;
  SaveCasesOptions save_cases_;
  CacheOptions cache_;
};

}  // namespace

int run_command_line(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace permuted

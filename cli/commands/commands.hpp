// What each command does, once its flags are parsed. Each prints its results, and throws on
// failure.
#pragma once

#include <permuted/permuted.hpp>
#include <string>
#include <vector>

#include "cli/formats/input_flags.hpp"
#include "cli/formats/operand_flags.hpp"

namespace permuted {

struct CommonOptions {
  ClientOptions client;
  bool json = false;
};

struct RunOptions {
  std::string input;
  std::string output;
  std::string onto;   // What the output holds at first. Empty means zeros.
  Permutation order;  // All but its shape and strides.
  OperandFlags operands;
  std::string device;
};
void run_command(const CommonOptions& common, const RunOptions& options);

struct EvaluateOptions {
  Evaluation evaluation;  // All but its inputs.
  InputFlags inputs;
  std::string output;
  std::string device;
};
void evaluate_command(const CommonOptions& common, const EvaluateOptions& options);

// `parts` is a folder with a .npy file for each, and with quantization.json.
struct QuantizeOptions {
  std::string values;
  std::string parts;
  Quantization quantization;  // All but its shape and strides.
  std::string device;
};
void quantize_command(const CommonOptions& common, const QuantizeOptions& options);
// Of the Quantization it takes only the dtype, if that is set.
void dequantize_command(const CommonOptions& common, const QuantizeOptions& options);

// A user's own kernel, in place of a problem.
struct SourceOptions {
  std::string path;
  std::vector<std::string> include_directories;
  std::vector<std::string> defines;  // NAME or NAME=VALUE
  std::vector<std::string> name_expressions;
  std::vector<std::string> options;
};

struct KernelOptions {
  SourceOptions source;
  OperandFlags operands;
  Permutation permutation;
  // In place of the permutation, of which it takes what describes the destination.
  std::optional<std::string> expression;
  InputFlags inputs;
  std::string arch;
  std::string strategy;
  std::string device;
  bool is_exact = false;
  std::string cubin_path;
  std::string source_path;
};
void compile_command(const CommonOptions& common, const KernelOptions& options,
                     const std::vector<std::string>& architectures);
void compile_source_command(const CommonOptions& common, const KernelOptions& options,
                            const std::vector<std::string>& architectures);
void explain_command(const CommonOptions& common, const KernelOptions& options);
void tune_command(const CommonOptions& common, const KernelOptions& options);

struct LayoutOptions {
  std::string text;
  std::string dtype;
  std::string svg_path;
  bool is_summary = false;
};
void layout_command(const CommonOptions& common, const LayoutOptions& options);

struct TmaOptions {
  TensorDescriptor descriptor;
  std::vector<std::int64_t> box;  // In place of its block, and outermost first like it.
  std::string arch = "sm_90";
  std::string name = "block";
  std::string source_path;
};
void tma_command(const CommonOptions& common, const TmaOptions& options);

struct BenchOptions {
  std::vector<std::string> paths;
  std::vector<std::string> suites;  // Empty means all.
  std::string device;
  std::string strategy;
  std::string tier = "exact";
  bool tunes = false;
};
void bench_command(const CommonOptions& common, const BenchOptions& options);

struct WarmOptions {
  std::vector<std::string> paths;
  std::vector<std::string> architectures;  // Empty means the daemon's GPU.
  std::vector<ExtentRange> ranges;         // For the cases that have none of their own.
  bool is_exact = false;
  std::string pack_path;
};
void warm_command(const CommonOptions& common, const WarmOptions& options);

struct SaveCasesOptions {
  std::string output;
  std::string journal;            // With none, it only checks that the output may be written.
  std::vector<std::string> kept;  // Files that the program may read.
};
void save_cases_command(const SaveCasesOptions& options);

struct CacheOptions {
  std::string directory;  // Empty means the default.
  std::string pack;       // In place of a directory.
  bool removes_damaged = false;
  bool clears_tuning = false;
};
void list_cache_command(const CommonOptions& common, const CacheOptions& options);
void verify_cache_command(const CommonOptions& common, const CacheOptions& options);
void clear_cache_command(const CommonOptions& common, const CacheOptions& options);

void list_pack(const CommonOptions& common, const std::string& path);
void verify_pack(const CommonOptions& common, const std::string& path);

void doctor_command(const CommonOptions& common);
void status_command(const CommonOptions& common);
void stop_command(const CommonOptions& common);

}  // namespace permuted

#include <fmt/format.h>

#include <filesystem>
#include <list>

#include "cli/commands/execution.hpp"
#include "cli/formats/cases.hpp"
#include "cli/formats/npy_array.hpp"
#include "cli/formats/output.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace permuted {
namespace {

constexpr std::string_view kDescriptionName = "quantization.json";

struct QuantizeJob {
  Quantization quantization;
  QuantizeProblem problem;
  Addresses pointers{};
};

std::string path_in(const std::string& folder, std::string_view name) {
  return std::filesystem::path(folder) / name;
}

std::string path_of_part(const std::string& folder, PartId id) {
  return path_in(folder, fmt::format("{}.npy", kPartNames[id]));
}

// NumPy has no type for codes, so files hold them as uint8.
DType type_in_file(const DType& dtype) { return dtype.bytes == 1 ? parse_dtype("uint8") : dtype; }

// Returns where it ran.
std::string run_job(const CommonOptions& common, const std::string& device,
                    const QuantizeJob& job) {
  const Quantizing request{job.quantization, job.problem.direction == Direction::kDequantize};
  return execute(common.client, device, {request, Work(request), job.pointers}).device;
}

// Files are in C order, whatever strides a layout has in memory.
void ask_for_c_order(Quantization& quantization) {
  const QuantizeProblem problem = lower(quantization, Direction::kQuantize);
  for (const PartId id : {PartId::kData, PartId::kScales, PartId::kDataT, PartId::kScalesT}) {
    const PerAxis<Int> strides = dense_strides(as_span(problem.parts[id].shape));
    quantization.*kPartStrides[id] = {strides.begin(), strides.end()};
  }
}

void open_output(const std::string& path, PartId id, QuantizeJob& job, Outputs& outputs) {
  const Part& part = job.problem.parts[id];
  const std::string prefix =
      format_npy_header(npy_descr(type_in_file(part.view.dtype)), as_span(part.shape));
  const std::span<char> contents =
      outputs.add(path, FileKind::kArray).allocate(std::ssize(prefix) + part.view.span.bytes());
  std::ranges::copy(prefix, contents.begin());
  job.pointers.set(id, contents.data() + prefix.size());
}

// Nothing if the folder holds no result of an earlier run.
std::optional<QuantizeProblem> result_in(const std::string& folder) {
  const std::string description = path_in(folder, kDescriptionName);
  if (!std::filesystem::is_regular_file(description) ||
      !holds(description, FileKind::kQuantization))
    return std::nullopt;
  return lower(read_quantization(description), Direction::kQuantize);
}

// The user names only the folder. So a file in it is replaced only if an earlier run wrote it, and
// no part of that run may be left among the new ones.
void check_folder(const std::string& folder, const QuantizeProblem& problem) {
  if (folder.empty() || folder == "-" || folder.ends_with(".npy"))
    reject("{}: the output is a folder, which gets a .npy file for each part", folder);
  const std::optional<QuantizeProblem> earlier = result_in(folder);
  for (const PartId id : kPartIds) {
    const std::string path = path_of_part(folder, id);
    if (!problem.is_written(id) || !std::filesystem::exists(path)) continue;
    if (!problem.parts[id].exists())
      reject("{}: this quantization has no such part; remove it, or name another folder", path);
    if (!earlier || !earlier->parts[id].exists()) {
      reject("{}: no {} beside it names it as a part, so it is not replaced; name another folder",
             path, kDescriptionName);
    }
  }
}

Quantization quantization_for(const QuantizeOptions& options, const NpyHeader& header) {
  Quantization quantization = options.quantization;
  const std::string& asked = quantization.dtype;
  const bool is_raw = header.dtype.name.starts_with("bits") || header.dtype.name.ends_with("int16");
  if (asked.empty() && is_raw && header.dtype.bytes == 2)
    reject("--dtype: {} holds raw 16-bit elements, so say if they are bfloat16", options.values);
  const DType dtype = asked.empty() ? header.dtype : parse_dtype(asked);
  if (dtype != header.dtype && (!is_raw || dtype.bytes != header.dtype.bytes))
    reject("--dtype: {} does not fit the file's {}", dtype.name, as_utf8(header.descr));
  quantization.dtype = dtype.name;
  quantization.shape = header.shape;
  return quantization;
}

void read_part(const std::string& path, PartId id, QuantizeJob& job, std::list<NpyArray>& files) {
  NpyArray& file = files.emplace_back(path);
  file.unswap();
  file.put_in_c_order();
  const Part& part = job.problem.parts[id];
  const DType dtype = type_in_file(part.view.dtype);
  const NpyHeader& header = file.header();
  const bool has_type = header.dtype == dtype || header.dtype == part.view.dtype ||
                        (header.dtype.name == "bits8" && dtype.bytes == 1);
  if (!has_type || !std::ranges::equal(header.shape, part.shape)) {
    reject("{}: it holds ({}) of {}, but must hold ({}) of {}", path, fmt::join(header.shape, ", "),
           header.dtype.name, fmt::join(part.shape, ", "), dtype.name);
  }
  job.pointers.set(id, file.data().data());
}

void report_parts(const CommonOptions& common, const std::string& output, const QuantizeJob& job,
                  const std::string& device) {
  Json shapes;
  std::vector<std::string> texts;
  for (const PartId id : kPartIds) {
    const Part& part = job.problem.parts[id];
    if (!part.exists() || !job.problem.is_written(id)) continue;
    shapes[std::string(kPartNames[id])] = to_array(part.shape);
    texts.push_back(fmt::format("{} ({})", kPartNames[id], fmt::join(part.shape, ", ")));
  }
  fmt::print(is_standard_output(output) ? stderr : stdout, "{}\n",
             common.json ? to_line({{"output", output}, {"parts", shapes}, {"device", device}})
                         : fmt::format("{}: {}, on {}", output, fmt::join(texts, ", "), device));
}

}  // namespace

void quantize_command(const CommonOptions& common, const QuantizeOptions& options) {
  NpyArray input(options.values);
  input.unswap();
  const Quantization described = quantization_for(options, input.header());
  QuantizeJob job{.quantization = described};
  job.quantization.strides = input.header().as_source().source_strides;
  ask_for_c_order(job.quantization);
  job.problem = lower(job.quantization, Direction::kQuantize);
  job.pointers.set(PartId::kValues, input.data().data());
  Outputs outputs({{options.values, "it is the input, and would be replaced by a part"}});
  outputs.add_folder(options.parts);
  check_folder(options.parts, job.problem);
  for (const PartId id : kPartIds) {
    if (job.problem.parts[id].exists() && job.problem.is_written(id))
      open_output(path_of_part(options.parts, id), id, job, outputs);
  }
  outputs.add(path_in(options.parts, kDescriptionName), FileKind::kQuantization)
      .write(format_quantization(described));
  const std::string device = run_job(common, options.device, job);
  outputs.commit();
  report_parts(common, options.parts, job, device);
}

void dequantize_command(const CommonOptions& common, const QuantizeOptions& options) {
  check_npy_name(options.values);
  QuantizeJob job{.quantization = read_quantization(path_in(options.parts, kDescriptionName))};
  if (!options.quantization.dtype.empty()) job.quantization.dtype = options.quantization.dtype;
  job.quantization.strides.clear();
  ask_for_c_order(job.quantization);
  job.problem = lower(job.quantization, Direction::kDequantize);
  std::list<NpyArray> arrays;
  Inputs inputs{{path_in(options.parts, kDescriptionName)}};
  for (const PartId id : kPartIds) {
    if (job.problem.is_written(id)) continue;
    // The parts that are not read belong to the folder all the same.
    inputs.push_back({path_of_part(options.parts, id)});
    if (job.problem.parts[id].exists()) read_part(inputs.back().path, id, job, arrays);
  }
  Outputs outputs(std::move(inputs));
  open_output(options.values, PartId::kValues, job, outputs);
  const std::string device = run_job(common, options.device, job);
  outputs.commit();
  report_parts(common, options.values, job, device);
}

}  // namespace permuted

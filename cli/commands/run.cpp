#include <fmt/format.h>

#include <cmath>

#include "cli/commands/execution.hpp"
#include "cli/commands/progress.hpp"
#include "cli/formats/npy_array.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/launch/addresses.hpp"

namespace permuted {
namespace {

struct Job {
  Permutation permutation;
  Problem problem;
  std::string_view source;  // Each is its view's span.
  std::span<char> destination;

  Addresses addresses;
  bool has_old_contents = false;
};

// Whether the elements' values matter, and not only their bytes.
bool reads_numbers(const RunOptions& options) {
  const auto is_given = [&](const OperandRow& row) {
    return !options.operands.texts[row.id].empty();
  };
  const Permutation& order = options.order;
  return !order.destination_dtype.empty() || order.bits != 0 || !options.onto.empty() ||
         order.scale_imaginary != 0 || order.conjugates || order.fill != 0 ||
         std::signbit(order.fill) || std::ranges::any_of(kFactorRows, is_given);
}

// A source layout reads the file's elements as plain memory.
Permutation permutation_for(const RunOptions& options, const NpyHeader& header) {
  const Permutation array = header.as_source();
  Permutation permutation = options.order;
  if (permutation.dtype.empty()) permutation.dtype = array.dtype;
  if (parse_dtype(permutation.dtype).bytes != header.dtype.bytes ||
      (!options.order.dtype.empty() && header.descr[1] == '>'))
    reject("--dtype: {} does not fit the file's {}", permutation.dtype, as_utf8(header.descr));
  if (!permutation.source_layout.empty()) return permutation;
  if (!permutation.shape.empty())
    reject("--shape: it goes only with --layout; otherwise the file says it");
  permutation.shape = array.shape;
  permutation.source_strides = array.source_strides;
  return permutation;
}

// Returns how many bytes of the array are read.
Int find_source(const RunOptions& options, const NpyArray& input, Job& job) {
  const NpyHeader& header = input.header();
  const Span& span = job.problem.source().span;
  const Int needed = span.bytes() / header.dtype.bytes;
  const Int held = saturating_product(header.shape);
  // With fewer tiles than were packed, each would be taken from the wrong place.
  if (job.permutation.source_layout == kBlockedScales ? needed != held : needed > held)
    reject("--layout: it spans {} elements, but {} holds {}", needed, options.input, held);
  check_same_span(job.problem);
  for (const OperandRow& row : kStageRows) {
    if (job.problem.operands[row.id].has_memory() && job.addresses[row.id] == nullptr)
      reject("{}: run needs its values, so give a .npy file", row.name);
  }
  // A layout may leave gaps within its span.
  const bool has_layout =
      !job.permutation.source_layout.empty() && job.permutation.source_layout != kBlockedScales;
  const Int read_bytes = has_layout ? job.problem.elements() * header.dtype.bytes : span.bytes();
  job.source = input.data().substr(0, span.bytes());
  job.addresses.set(kSource, job.source.data() - span.begin);
  return job.problem.elements() == 0 ? 0 : std::min(read_bytes, span.bytes());
}

// The source may be replaced only by a result that holds all of it.
Input source_as_input(const RunOptions& options, const NpyArray& input, Int read_bytes,
                      const Job& job) {
  const bool keeps_other_pages =
      job.problem.stages.in_place || is_same_file(options.onto, options.input);
  if (!job.permutation.pages || keeps_other_pages) return input.as_input(read_bytes);
  return {options.input,
          "it is the input, whose pages that are not moved would be lost (--in-place or --onto "
          "keeps them)"};
}

void find_destination(std::span<char> bytes, Job& job) {
  job.destination = bytes;
  job.addresses.set(kDestination, bytes.data() - job.problem.destination().span.begin);
  if (!job.problem.stages.in_place) return;
  std::ranges::copy(job.source, bytes.begin());
  job.addresses.set(kSource, job.addresses[kDestination]);
}

// A CuTe layout writes plain memory, with zeros in its gaps.
PerAxis<Int> output_shape(const Job& job) {
  const std::string& layout = job.permutation.destination_layout;
  if (layout.empty() || layout == kBlockedScales) return job.problem.result_shape;
  return {job.problem.destination().span.bytes() / job.problem.destination().dtype.bytes};
}

// Bytes that are only moved keep the file's own type, byte order included.
std::string output_descr(const NpyHeader& header, const Job& job) {
  if (!job.problem.stages.expression.empty()) return npy_descr(job.problem.destination().dtype);
  return header.descr;
}

// It may be the output's own file, which is replaced only at the end.
void start_from(std::optional<NpyArray>& onto, Job& job) {
  if (!onto && job.problem.stages.expression.reads(kDestination))
    reject("--beta: it needs --onto, the array to add to");
  if (!onto) return;
  if (job.problem.stages.in_place) reject("--onto: in place, the output starts as the input");
  NpyArray& array = *onto;
  array.unswap();
  array.put_in_c_order();
  const NpyHeader& header = array.header();
  const DType dtype =
      parse_dtype(job.permutation.destination_dtype.empty() ? job.permutation.dtype
                                                            : job.permutation.destination_dtype);
  if (npy_descr(header.dtype) != npy_descr(dtype) ||
      !std::ranges::equal(header.shape, output_shape(job))) {
    reject("--onto: {} holds ({}) of {}, but the output is ({}) of {}", array.path(),
           fmt::join(header.shape, ", "), header.dtype.name, fmt::join(output_shape(job), ", "),
           dtype.name);
  }
  std::ranges::copy(array.data(), job.destination.begin());
  job.has_old_contents = true;
}

}  // namespace

void run_command(const CommonOptions& common, const RunOptions& options) {
  check_npy_name(options.output);
  NpyArray input(options.input);
  if (reads_numbers(options) && options.order.dtype.empty()) input.unswap();
  // These take the data as plain memory, which is in C order for whoever saved the array.
  if (!options.order.source_layout.empty() || options.order.in_place || options.order.bits != 0)
    input.put_in_c_order();
  const NpyHeader& header = input.header();
  Job job{.permutation = permutation_for(options, header)};
  const GivenOperands operands(options.operands, job.permutation);
  job.problem = lower(job.permutation);
  job.addresses = operands.addresses();
  Inputs inputs = operands.inputs();
  inputs.push_back(source_as_input(options, input, find_source(options, input, job), job));
  std::optional<NpyArray> onto;
  if (!options.onto.empty()) inputs.push_back(onto.emplace(options.onto).as_input());
  Outputs outputs(std::move(inputs));
  const Int bytes = job.problem.destination().span.bytes();
  const std::string prefix =
      format_npy_header(output_descr(header, job), as_span(output_shape(job)), header.is_utf8);
  const std::span<char> contents =
      outputs.add(options.output, FileKind::kArray).allocate(std::ssize(prefix) + bytes);
  std::ranges::copy(prefix, contents.begin());
  find_destination(contents.subspan(prefix.size()), job);
  start_from(onto, job);

  const Outcome outcome =
      execute(common.client, options.device,
              {job.permutation, Work(job.permutation), job.addresses, job.has_old_contents});
  {
    const Progress progress("writing " + options.output, 0);
    outputs.commit();
  }
  report_array(common,
               {options.output, fmt::format("({}) -> ", fmt::join(header.shape, ", ")),
                output_shape(job), bytes},
               outcome);
}

}  // namespace permuted

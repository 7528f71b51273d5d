#include "tests/fuzz/targets.hpp"

#include <google/protobuf/stubs/logging.h>

#include "cli/formats/npy.hpp"
#include "cli/formats/text.hpp"
#include "core/base/error.hpp"
#include "core/cpu/host_copy.hpp"
#include "core/lower/evaluation.hpp"
#include "jit/cache/entry.hpp"
#include "jit/cache/tuning_record.hpp"
#include "jit/codegen/render.hpp"
#include "jit/planner/planner.hpp"
#include "proto/wire/kernel_config.hpp"
#include "proto/wire/launch.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/execute_data.hpp"
#include "server/http/codec.hpp"
#include "server/http/gzip.hpp"
#include "server/service/tensor_maps.hpp"

namespace permuted::test {
namespace {

// Data moves only for problems this small, so that inputs stay quick.
constexpr Int kMaxElements = 4096;
constexpr Int kMaxBytes = 256 * kKiB;

void require(bool holds, const char* law) {
  if (!holds) throw std::logic_error(law);
}

// For what must work once its input was accepted.
template <class Work>
auto surely(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}

// The buffers are exactly the spans, so AddressSanitizer sees any byte beyond.
void move_data(const Problem& problem) {
  const Span& from = problem.source().span;
  const Span& to = problem.destination().span;
  if (problem.elements() == 0 || problem.elements() > kMaxElements ||
      std::max(from.bytes(), to.bytes()) > kMaxBytes)
    return;
  const std::vector<char> source(from.bytes(), 1);
  std::vector<char> destination(to.bytes(), 0);
  const auto origin = [](const std::vector<char>& bytes, const Span& span) {
    return as_pointer(reinterpret_cast<std::uintptr_t>(bytes.data()) - span.begin);
  };
  host_copy(problem, {origin(destination, to), origin(source, from)});
  require(std::ranges::count(destination, 1) == problem.bytes(), "each element is written once");
}

// "SHAPE|PATTERN|NAME=N|.."
void run_pattern(std::string_view input) {
  std::vector<std::string> parts(1);
  for (const char c : input) c == '|' ? void(parts.emplace_back()) : parts.back().push_back(c);
  parts.resize(std::max<std::size_t>(parts.size(), 2));
  move_data(lower({.dtype = "int16",
                   .shape = parse_integers("shape", parts[0]),
                   .pattern = parts[1],
                   .sizes = parse_sizes(std::span(parts).subspan(2))}));
}

// Each of the names below that the text holds is an input.
void run_expression(std::string_view input) {
  Evaluation evaluation{std::string(input)};
  for (const Evaluation::Input& each : {Evaluation::Input{"A", "bfloat16", {3, 2}, {1, 3}},
                                        {"I", "int64", {2}},
                                        {"M", "bool", {3, 1}},
                                        {"Z", "complex64", {3, 2}},
                                        {.name = "K", .value = 0.5}}) {
    if (input.find(each.name) != std::string_view::npos) evaluation.inputs.push_back(each);
  }
  const Problem problem = lower(evaluation);
  std::vector<std::vector<char>> memory;
  Addresses addresses;
  for (OperandId id = 0; id < kOperandCount; ++id)
    addresses.set(id, memory.emplace_back(problem.operands[id].span.bytes(), '\x80').data());
  surely([&] {
    host_copy(problem, addresses);
    return render_source(choose_plan(classify(canonicalize(problem)), parse_architecture("sm_90")));
  });
}

void try_algebra(const Layout& layout) {
  const std::array<std::function<Layout()>, 7> operations{
      [&] { return coalesce(layout); },
      [&] { return complement(layout); },
      [&] { return right_inverse(layout); },
      [&] { return left_inverse(layout); },
      [&] { return composition(layout, layout[0]); },
      [&] { return logical_divide(layout, layout[0]); },
      [&] { return logical_product(layout, layout); }};
  for (const auto& operation : operations) {
    try {
      std::ignore = operation().cosize();
    } catch (const Error& error) {
      if (error.code() == Code::kInternal) throw;
    }
  }
}

void run_layout(std::string_view input) {
  const ComposedLayout layout = parse_layout(input).layout;
  if (const std::string text = to_string(layout); text.size() <= 4096)
    require(surely([&] { return parse_layout(text).layout; }) == layout, "it reads what it prints");
  try_algebra(layout.inner());
  if (layout.size() <= 64 && layout.rank() <= 2) to_svg(layout, 16);
  const Problem gather = lower({.dtype = "int8", .source_layout = std::string(input)});
  for (Int i = 0; i < std::min(layout.size(), kMaxElements); ++i) {
    const Int offset = surely([&] { return layout(i); });
    require(offset >= gather.source().span.begin && offset < gather.source().span.end,
            "the span holds every offset");
  }
  move_data(gather);
  try {
    move_data(lower({.dtype = "int8", .destination_layout = std::string(input)}));
  } catch (const Error& error) {
    if (error.code() == Code::kInternal) throw;
  }
}

void run_npy(std::string_view input) {
  const NpyHeader header = parse_npy("input", input);
  Permutation permutation = header.as_source();
  for (Int axis = std::ssize(header.shape); axis-- > 0;) permutation.axes.push_back(axis);
  const Problem problem = lower(permutation);
  require(header.data_offset + problem.source().span.end <= std::ssize(input),
          "the data is all there");
  const std::string copy =
      format_npy_header(header.descr, header.shape).append(input.substr(header.data_offset));
  const NpyHeader again = surely([&] { return parse_npy("copy", copy); });
  require(again.shape == header.shape && again.descr == header.descr, "it reads what it writes");
  move_data(problem);
}

const Key kKey{Digest{}};
const Permutation kTuned{.dtype = "float16", .shape = {4099, 4097}};

// No mutation passes a checksum, so the payload is also read as if it had.
void run_entry(std::string_view input) {
  if (const std::optional<std::string> payload = decode_entry(kKey, input))
    require(encode_entry(kKey, *payload) == input, "an entry has one spelling");
  if (const std::optional<std::string> payload = decode_signed_entry(kKey, input, "secret"))
    require(encode_signed_entry(kKey, *payload, "secret") == input, "so has a signed one");
  internal::TuningRecord record;
  if (is_of_later_format(input) || input.size() < kEntryHeaderBytes ||
      !record.ParseFromString(std::string(input.substr(kEntryHeaderBytes))))
    reject("it is no tuning record");
  const ProblemClass problem_class = classify(canonicalize(lower(kTuned)));
  const Architecture architecture = parse_architecture("sm_90");
  const std::optional<Choice> choice = choice_in(record);
  if (!choice || !is_listed(problem_class, architecture, *choice))
    reject("it is not for this Class");
  surely([&] {
    const Plan plan = elaborate(problem_class, architecture, *choice);
    bind_launch(plan.config, canonicalize(lower(kTuned)));
    return render_source(plan);
  });
}

template <class Request>
Request decoded(std::string_view input) {
  const std::string plain = input.starts_with('\x1f') ? inflate_gzip(input) : std::string(input);
  Request request;
  decode(plain, plain.starts_with('{') ? Encoding::kJson : Encoding::kProto, request);
  return request;
}

void run_request(std::string_view input) {
  const auto request = decoded<v1::GetKernelRequest>(input);
  const Problem problem = request.has_evaluation() ? lower(from_wire(request.evaluation()))
                                                   : lower(from_wire(request.problem()));
  if (problem.elements() == 0) return;
  const Strategy* strategy = parse_strategy(request.strategy());
  const Canonical canonical = canonicalize(problem);
  const Plan plan = choose_plan(classify(canonical, strategy != nullptr),
                                parse_architecture(request.arch()), strategy);
  surely([&] { return render_source(plan); });
  const KernelConfig recipe = surely([&] { return from_wire(to_wire(plan.config)); });
  require(recipe.problem_class == plan.config.problem_class, "a Class survives the wire");
  to_wire(bind_launch(recipe, canonical));
}

void run_execute(std::string_view input) {
  require(structure_bytes(input, Encoding::kProto) <= input.size(), "data lies within its body");
  auto request = decoded<v1::ExecuteRequest>(input);
  const Work work = prepare_execute(request, kMaxBytes);
  const Problem* problem = work.problem();
  if (request.has_ipc() || work.is_empty() || problem == nullptr ||
      problem->elements() > kMaxElements)
    return;
  std::string destination;
  work.run_on_host(inline_addresses(work, request, destination));
}

void run_tensor_map(std::string_view input) {
  answer_tensor_map(decoded<v1::PlanTensorMapRequest>(input));
}

// Each in JSON, and in binary too.
template <class Request>
std::vector<std::string> requests(const std::vector<std::string>& texts) {
  std::vector<std::string> seeds = texts;
  for (const std::string& text : texts) seeds.push_back(decoded<Request>(text).SerializeAsString());
  return seeds;
}

// Each is small enough for Execute.
const std::array<std::string_view, 8> kProblems{
    R"("dtype": "int8", "shape": [2, 3, 4], "axes": [2, 0, 1], "sourceStrides": [16, 4, 1], "destinationStrides": [-8, 3, 1])",
    R"("dtype": "fp16", "shape": [4, 6], "pattern": "a (b c) -> c a b", "sizes": {"c": 2})",
    R"("dtype": "uint8", "shape": [3, 5], "destinationDtype": "float32", "scale": {"dtype": "float32", "shape": [5]}, "bias": {"value": 1})",
    R"("dtype": "int16", "shape": [3, 5], "paddedShape": [4, 8], "fill": 7)",
    R"("dtype": "int8", "shape": [4, 2, 3], "axes": [0, 2, 1], "pages": {"count": 2, "sourceIndexDtype": "int32", "destinationIndexDtype": "int64"})",
    R"("dtype": "int8", "shape": [4, 2, 3], "axes": [0, 2, 1], "pages": {"count": 4, "sourceIndexDtype": "int32"}, "inPlace": true)",
    R"j("dtype": "int8", "sourceLayout": "SW_2_0_2 o 0 o (4,(2,4)):(8,(4,1))")j",
    R"("dtype": "uint8", "shape": [5, 3], "destinationLayout": "blocked_scales")"};

std::vector<std::string> request_seeds() {
  std::vector<std::string> texts{
      R"({"evaluation": {"expression": "a*k+b", "inputs": [{"name": "a", "dtype": "f16", "shape": [9, 1]}, {"name": "k", "integer": 3}, {"name": "b", "dtype": "u8", "shape": [9, 700], "strides": [1, -9]}]}, "arch": "sm_90"})",
      R"({"problem": {"dtype": "bf16", "shape": [8, 4096, 32, 128], "axes": [0, 2, 3, 1]}, "arch": "sm_90", "strategy": "tma"})",
      R"({"problem": {"dtype": "u8", "shape": [40009, 1423, 129], "axes": [1, 0, 2], "sourceAlignment": 1}, "arch": "sm_80"})",
      R"({"problem": {"dtype": "complex64", "shape": [999, 2001], "conjugates": true, "listLength": 5}, "arch": "sm_120"})"};
  for (const std::string_view problem : kProblems)
    texts.push_back(fmt::format(R"({{"problem": {{{}}}, "arch": "sm_90"}})", problem));
  return requests<v1::GetKernelRequest>(texts);
}

std::vector<std::string> execute_seeds() {
  std::vector<std::string> texts;
  texts.reserve(kProblems.size());
  for (const std::string_view problem : kProblems) {
    texts.push_back(fmt::format(
        R"({{"problem": {{{0}}}, "inlineData": {{"source": "{1}{1}", "scale": "{1}", "sourcePages": "{1}", "destinationPages": "{1}"}}}})",
        problem, std::string(32, 'A')));
  }
  return requests<v1::ExecuteRequest>(texts);
}

std::vector<std::string> entry_seeds() {
  const ProblemClass problem_class = classify(canonicalize(lower(kTuned)));
  std::vector<std::string> seeds;
  for (const Plan& plan : tuning_candidates(problem_class, parse_architecture("sm_90"))) {
    internal::TuningRecord record = make_tuning_record(problem_class, "GPU", plan.choice, 0.9);
    record.clear_problem_class();
    record.clear_tuned_at();
    seeds.push_back(encode_entry(kKey, record.SerializeAsString()));
  }
  return seeds;
}

std::vector<std::string> npy_seeds() {
  const std::string data(48, 'x');
  const std::string fortran = "{'shape': (2L, 3), 'fortran_order': True, 'descr': '>f8', }\n";
  return {
      format_npy_header("'<i2'", std::array<Int, 3>{2, 3, 4}) + data,
      format_npy_header("[('a', '<i2', (2,)), (('t', 'b'), [('c', '<U3')])]", {}) + data.substr(32),
      std::string("\x93NUMPY\x02\0", 8) + static_cast<char>(fortran.size()) + std::string(3, '\0') +
          fortran + data};
}

}  // namespace

std::vector<FuzzTarget> fuzz_targets() {
  // It complains of each string that is not UTF-8.
  google::protobuf::SetLogHandler(nullptr);
  return {
      {"pattern",
       run_pattern,
       {"2,3,4|a b c -> c (a b)", "8x6|(h p) (w q) -> h w (p q)|p=2|q=3",
        "(2, 1, 5)|a 1 ... -> ... () a r 2|r=3"}},
      {"expression",
       run_expression,
       {"A * (1 + K) - I / 3", "where(M & (0 < A <= 1e3), fma(A, .5, -inf), bfloat16(erf(A)))",
        "abs(conj(Z) / (2j + A)) == minimum(~I, 1_0)"}},
      {"layout",
       run_layout,
       {"(4,(2,3)):(2,(1,8))", "SW_3_3_3 o 0 o (8,64):(64,1)",
        "Sw<1,4,3> o smem_ptr[8b](unset) o (_8,_32):(_32,_1)", "(4,4):(4,1) o 2 o (2,3):(1,4)"}},
      {"npy", run_npy, npy_seeds()},
      {"entry", run_entry, entry_seeds()},
      {"request", run_request, request_seeds()},
      {"execute", run_execute, execute_seeds()},
      {"tensor_map", run_tensor_map,
       requests<v1::PlanTensorMapRequest>(
           {R"({"tensor": {"dtype": "fp16", "shape": [4096, 4096], "blockShape": [128, 256], "swizzleBytes": 128}})",
            R"({"arguments": {"dataType": 6, "address": 256, "dims": [96, 40, 7], "strides": [192, 7680], "box": [32, 8, 2], "elementStrides": [1, 2, 1], "swizzle": 2}})"})}};
}

bool is_accepted(const FuzzTarget& target, std::string_view input) {
  try {
    target.run(input);
    return true;
  } catch (const Error& error) {
    if (error.code() == Code::kInternal) throw;
    return false;
  }
}

}  // namespace permuted::test

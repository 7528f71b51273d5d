// For `permuted profile --save-cases`, which is in the Python package.
#include <permuted/internal/messages.pb.h>

#include <set>

#include "cli/commands/commands.hpp"
#include "cli/formats/cases.hpp"
#include "cli/formats/outputs.hpp"
#include "client/sources/settings.hpp"
#include "core/base/error.hpp"
#include "core/work/work.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

std::vector<Case> cases_in(const std::string& path) {
  internal::Journal journal;
  if (!journal.ParseFromString(std::string(InputFile(path).contents())))
    fail(Code::kInternal, "{}: the journal of calls is damaged", path);
  std::vector<Case> cases;
  for (const v1::GetKernelRequest& call : journal.calls()) {
    // Lowering it leaves the usual alignments unsaid again.
    const Request request = request_in(call);
    cases.push_back({.request = Work(request).with_alignments(request)});
  }
  return cases;
}

// Each rank of a program has mostly the same cases.
std::string lines_of(std::vector<Case> cases) {
  std::set<std::string> seen;
  std::string lines;
  for (Case& entry : cases) {
    if (!seen.insert(format_case(entry)).second) continue;
    entry.name = fmt::format("case{}", seen.size());
    lines += format_case(entry);
  }
  return lines;
}

}  // namespace

void save_cases_command(const SaveCasesOptions& options) {
  Inputs inputs;
  for (const std::string& path : options.kept)
    inputs.push_back({path, "it is the program, or one of its arguments"});
  Outputs outputs(std::move(inputs));
  Output& file = outputs.add(options.output, FileKind::kCases);
  if (options.journal.empty()) return;
  const std::string lines = lines_of(cases_in(options.journal));
  if (lines.empty()) {
    return print_warning(fmt::format(
        "{} is not written, since the program made no call that permuted took", options.output));
  }
  file.write(lines);
  outputs.commit();
}

}  // namespace permuted

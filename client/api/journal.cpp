// The journal of calls, from which `permuted profile --save-cases` makes its file. Each call is
// noted at once, since a rank may be killed or leave with no exit handlers.
#include <fcntl.h>
#include <permuted/internal/messages.pb.h>

#include "client/api/for_python.hpp"
#include "client/cuda/locks.hpp"
#include "client/sources/settings.hpp"
#include "core/base/call_table.hpp"
#include "core/work/work.hpp"
#include "posix/posix.hpp"
#include "proto/wire/problem.hpp"

namespace permuted::for_python {
namespace {

// Empty unless the program is being profiled. Never freed, since threads may call at exit.
const std::string& journal_path() {
  static const auto* const kPath = new std::string(environment("_PERMUTED_JOURNAL"));
  return *kPath;
}

bool is_new_call(const std::string& entry) {
  static auto* const kSeen = new CallTable<std::string, bool>;
  const std::lock_guard lock(table_lock());
  if (kSeen->find(entry)) return false;
  kSeen->add(entry, std::make_shared<bool>());
  return true;
}

void append_to_journal(const std::string& entry) {
  if (!is_new_call(entry)) return;
  const Descriptor file(open(journal_path().c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (file && !write_all(file.get(), entry)) print_warning("a call could not be saved as a case");
}

// No kernel depends on a number, so calls that differ only in theirs are one case.
void forget_number(Operand& operand) {
  if (operand.value) operand.value = 1;
}

void forget_numbers(Permutation& permutation) {
  for (const OperandRow& row : kFactorRows) forget_number(permutation.*row.factor);
  for (double* number :
       {&permutation.beta, &permutation.beta_imaginary, &permutation.scale_imaginary})
    *number = *number == 0 ? 0 : 1;
  permutation.fill = 0;
}

void forget_numbers(Evaluation& evaluation) {
  for (Evaluation::Input& input : evaluation.inputs) {
    if (input.value) input.value = 1;
    if (input.imaginary) input.imaginary = 1;
    if (input.integer) input.integer = 1;
    if (input.boolean) input.boolean = true;
  }
}

void forget_numbers(Quantizing& request) {
  forget_number(request.quantization.scale);
  forget_number(request.quantization.maximum);
}

}  // namespace

void note_call(const Request& given, const Addresses* on_gpu) {
  if (!journal_path().empty()) append_to_journal(journal_entry(given, on_gpu));
}

std::string journal_entry(const Request& given, const Addresses* on_gpu) {
  Work work(given);
  if (work.is_empty()) return {};
  if (on_gpu != nullptr) work.take_alignment(*on_gpu);
  Request request = work.with_alignments(given);
  std::visit([](auto& each) { forget_numbers(each); }, request);
  internal::Journal journal;
  write_request(request, *journal.add_calls());
  return journal.SerializeAsString();
}

}  // namespace permuted::for_python

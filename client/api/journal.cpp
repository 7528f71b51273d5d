// The journal of calls, from which `permuted profile --save-cases` makes its file. Each call is
// noted at once, since a rank may be killed or leave with no exit handlers.
#include <fcntl.h>
#include <permuted/internal/messages.pb.h>

#include <unordered_set>

#include "client/api/for_python.hpp"
#include "client/cuda/locks.hpp"
#include "client/sources/settings.hpp"
#include "core/bind/addresses.hpp"
#include "posix/posix.hpp"
#include "proto/wire/problem.hpp"

namespace permuted::for_python {
namespace {

constexpr std::size_t kMaxRememberedCalls = 1 << 16;

// Empty unless the program is being profiled. Never freed, since threads may call at exit.
const std::string& journal_path() {
  static const auto* const kPath = new std::string(environment("_PERMUTED_JOURNAL"));
  return *kPath;
}

bool is_new_call(const std::string& entry) {
  static auto* const kSeen = new std::unordered_set<std::string>;
  const std::lock_guard lock(table_lock());
  if (kSeen->size() == kMaxRememberedCalls) kSeen->clear();
  return kSeen->insert(entry).second;
}

void append_to_journal(const internal::Journal& journal) {
  const std::string entry = journal.SerializeAsString();
  if (!is_new_call(entry)) return;
  const Descriptor file(open(journal_path().c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (file && !write_all(file.get(), entry)) print_warning("a call could not be saved as a case");
}

// No kernel depends on a number, so calls that differ only in theirs are one case.
void forget_number(Operand& operand) {
  if (operand.value) operand.value = 1;
}

}  // namespace

void note_call(const Permutation& given, const Pointers* on_gpu) {
  if (journal_path().empty()) return;
  Permutation permutation = given;
  Problem problem = lower(permutation);
  if (problem.elements() == 0) return;
  if (on_gpu != nullptr) take_alignment(problem, *on_gpu);
  permutation.source_alignment = problem.source().alignment % kFullAlignment;
  permutation.destination_alignment = problem.destination().alignment % kFullAlignment;
  for (const OperandRow& row : kFactorRows) forget_number(permutation.*row.factor);
  for (double* number :
       {&permutation.beta, &permutation.beta_imaginary, &permutation.scale_imaginary})
    *number = *number == 0 ? 0 : 1;
  permutation.fill = 0;
  internal::Journal journal;
  *journal.add_permutes() = to_wire(permutation);
  append_to_journal(journal);
}

void note_call(const Quantization& given, bool dequantizes) {
  if (journal_path().empty()) return;
  Quantization quantization = given;
  forget_number(quantization.scale);
  forget_number(quantization.maximum);
  internal::Journal journal;
  *(dequantizes ? journal.add_dequantizes() : journal.add_quantizes()) = to_wire(quantization);
  append_to_journal(journal);
}

}  // namespace permuted::for_python

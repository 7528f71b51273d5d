#include "trials.hpp"

#include <fstream>

#include "decisions.hpp"
#include "standing_by.hpp"

namespace permuted::python {
namespace {

using Verdict = Trial::Verdict;

constexpr std::array<std::pair<Verdict, std::string_view>, 2> kEndings{
    {{Verdict::kSame, ": same bits"}, {Verdict::kOther, ": other bits"}}};

// Such as "add.Tensor bfloat16 real integer=1 to bfloat16".
std::string kind_of(const Call& call, const Views& results) {
  std::string kind = call.form->name;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const Argument& argument = call.arguments[i];
    const bool is_list = std::holds_alternative<const torch::TensorList*>(call.form->parameters[i]);
    if (const View* view = call.array(i); view != nullptr && !is_list) {
      kind.append(" ").append(view->type->name).append(view->shape.empty() ? "()" : "");
      if (view->device != call.device()) kind += "@host";
    } else if (const Number* number = call.number(i)) {
      kind.append(number->integer ? " integer" : " real").append(number->real == 1 ? "=1" : "");
    } else if (const auto* word = std::get_if<std::string>(&argument)) {
      kind.append(" ").append(*word);
    } else if (std::holds_alternative<std::monostate>(argument)) {
      kind += " none";
    }
  }
  return kind.append(" to ").append(results[0].type->name);
}

std::string line_for(int device, const std::string& kind) {
  return (device == torch::kHost ? "host" : for_python::architecture_of(device)) + " " + kind;
}

}  // namespace

// A line that was cut short has no ending, and is passed over.
Trials::Trials(const Client* client, std::string file) : client_(client), file_(std::move(file)) {
  std::ifstream lines(file_);
  for (std::string line; std::getline(lines, line);) {
    for (const auto& [verdict, ending] : kEndings) {
      if (line.ends_with(ending))
        remembered_[line.substr(0, line.size() - ending.size())] = verdict;
    }
  }
}

std::shared_ptr<Trial> Trials::trial_for(const Call& call, const Views& results,
                                         const torch::Kernel& theirs) {
  if (trusts_all_) return std::make_shared<Trial>(Verdict::kSame);
  const Key key{call.device(), kind_of(call, results)};
  {
    const std::lock_guard lock(tables_lock());
    if (const auto found = trials_.find(key); found != trials_.end()) return found->second;
  }
  const auto known = remembered_.find(line_for(key.first, key.second));
  auto trial =
      known != remembered_.end()
          ? std::make_shared<Trial>(known->second)
          : std::make_shared<Trial>(theirs, call.form->op->samples(call, results), client_);
  if (trial->verdict() == Verdict::kOpen) trial->prepare();
  {
    const std::lock_guard lock(tables_lock());
    if (const auto [own, is_new] = trials_.try_emplace(key, trial); !is_new) return own->second;
  }
  if (client_ == nullptr && trial->verdict() == Verdict::kOpen) run(*trial);
  return trial;
}

void Trials::advance(Trial& trial, const for_python::Queue& queue) {
  if (trial.is_ready(false) && !for_python::is_capturing(queue) &&
      for_python::may_load(*client_, queue))
    run(trial);
}

void Trials::settle() {
  std::unique_lock lock(tables_lock());
  const auto trials = trials_;
  lock.unlock();
  for (const auto& [key, trial] : trials) {
    if (trial->is_ready(true) &&
        !for_python::is_capturing({key.first, torch::current_stream(key.first), nullptr}))
      run(*trial);
  }
}

void Trials::run(Trial& trial) {
  const StandingBy standing_by(true);
  bool has_verdict = false;
  const auto work = [&] { has_verdict = trial.run(); };
  // Another thread may start a capture meanwhile.
  client_ == nullptr ? work() : for_python::with_relaxed_capture(work);
  if (!has_verdict || !trial.is_exact() || file_.empty()) return;

  std::unique_lock lock(tables_lock());
  const Key key =
      std::ranges::find(trials_, &trial, [](auto& each) { return each.second.get(); })->first;
  lock.unlock();
  const std::string_view ending = kEndings.at(trial.verdict() == Verdict::kSame ? 0 : 1).second;
  // It is one short write, so the lines of several processes do not mix.
  std::ofstream(file_, std::ios::app) << line_for(key.first, key.second) << ending << '\n';
}

}  // namespace permuted::python

#include "trial.hpp"

#include <unistd.h>

#include "sample_values.hpp"

namespace permuted::python {

Trial::Trial(const torch::Kernel& theirs, const Samples& samples, const Client* client)
    : theirs_(theirs), client_(client) {
  for (const Sample& sample : samples) add_round(sample);
}

void Trial::add_round(const Sample& sample) {
  Round& round =
      rounds_.emplace_back(Round{sample, sample.call.form->op->cut(sample.call, sample.results)});
  if (round.pieces.empty()) verdict_ = Verdict::kOther;
  if (client_ == nullptr) return;
  const bool is_exact = std::ranges::all_of(round.pieces, for_python::is_exact, &Piece::request);
  round.runs_on_gpu =
      !is_exact ||
      std::ranges::all_of(round.pieces, for_python::has_built_in_kernel, &Piece::request);
  if (is_exact) return;
  is_exact_ = false;
  for (const Piece& piece : round.pieces) {
    round.kernels.emplace_back(*client_, piece.request, sample.call.device());
    requests_.push_back(piece.request);
    for_python::note_call(piece.request);
  }
}

void Trial::prepare() {
  const auto task = std::make_shared<std::packaged_task<void()>>([this] {
    for (Round& round : rounds_) {
      for (const View& array : round.sample.call.arrays)
        round.memory.push_back(sample_memory(array, round.memory.size()));
      if (!round.runs_on_gpu) round.our_results = run_ours(round);
    }
  });
  prepared_ = task->get_future();
  preparing_process_ = getpid();
  if (client_ == nullptr) return (*task)();
  for_python::in_background([task, self = shared_from_this()] { (*task)(); });
}

bool Trial::is_ready(bool waits) {
  if (verdict_ != Verdict::kOpen || has_started_) return false;
  bool has_kernels = true;
  for (const Round& round : rounds_) {
    for (const for_python::OptionalKernel& kernel : round.kernels)
      has_kernels &= kernel.is_ready(torch::current_stream(round.sample.call.device()), nullptr);
  }
  // A forked child has not the thread that prepares it.
  if (waits && getpid() == preparing_process_) prepared_.wait();
  return has_kernels && prepared_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

bool Trial::run() {
  if (has_started_.exchange(true)) return false;
  Verdict verdict = Verdict::kSame;
  try {
    prepared_.get();
    for (Round& round : rounds_) {
      if (round.runs_on_gpu) round.our_results = run_ours(round);
      if (!round.kernels.empty()) is_from_pack_ = round.kernels[0].is_from_pack();
      if (results_of(theirs_, round.sample, round.memory) != round.our_results)
        verdict = Verdict::kOther;
      round.memory.clear();
      round.our_results.clear();
    }
  } catch (const std::exception&) {
    // PyTorch refuses these types, or memory is short. So this is not worth remembering.
    verdict_ = Verdict::kOther;
    return false;
  }
  verdict_ = verdict;
  return true;
}

// Off the GPU it calls nothing of PyTorch's, so any thread may run it.
std::vector<Bytes> Trial::run_ours(const Round& round) const {
  const Call& call = round.sample.call;
  Views views = call.arrays;
  views.insert(views.end(), round.sample.results.begin(), round.sample.results.end());
  std::vector<Bytes> on_host = round.memory;
  on_host.reserve(views.size());
  std::vector<torch::Tensor> on_gpu;
  std::vector<std::byte*> pointers;
  for (std::size_t i = 0; i < views.size(); ++i) {
    View& view = views[i];
    if (i >= on_host.size()) on_host.emplace_back(view.span_bytes());
    if (!round.runs_on_gpu) view.device = torch::kHost;
    view.data = round.runs_on_gpu
                    ? torch::data_of(on_gpu.emplace_back(tensor_with(view, on_host[i])))
                    : on_host[i].data();
    if (i == call.arrays.size() && call.form->writes == Writes::kSelf) view.data = pointers[0];
    pointers.push_back(view.data);
  }
  const View& on_device = views[&call.on_device() - call.arrays.data()];
  for (std::size_t i = 0; const Piece& piece : round.pieces) {
    const Addresses addresses = piece.addresses_in(pointers);
    if (!round.runs_on_gpu) {
      for_python::run_on_host(piece.request, addresses, 1);
    } else if (call.is_transfer()) {
      for_python::transfer(piece.request, addresses, queue_of(on_device), torch::host_threads());
    } else if (round.kernels.empty()) {
      for_python::run_built_in(piece.request, addresses, queue_of(on_device));
    } else {
      round.kernels[i++].launch(addresses, queue_of(on_device).stream);
    }
  }
  std::vector<Bytes> results;
  for (std::size_t i = call.arrays.size(); i < views.size(); ++i)
    results.push_back(elements_in(views[i]));
  return results;
}

}  // namespace permuted::python

#include <list>

#include "client/transfer/transfer.hpp"
#include "core/base/error.hpp"

namespace permuted {
namespace {

// A copy on the GPU of the bytes that a view spans.
class Mirror {
 public:
  // Unlike cuMemFree, a stream's own way to free it does not wait for other streams.
  Mirror(const Span& span, void* host, CUstream stream)
      : host_(static_cast<std::byte*>(host)), span_(span), stream_(stream) {
    const Int bytes = round_up(-span_.begin, kFullAlignment) + span_.end;
    check(driver().cuMemAllocAsync(&memory_, bytes, stream),
          fmt::format("allocate {} bytes on the GPU", bytes));
  }
  ~Mirror() { driver().cuMemFreeAsync(memory_, stream_); }
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;

  [[nodiscard]] const void* host() const { return host_; }

  // Of the element at index zero.
  [[nodiscard]] std::byte* pointer() const {
    return static_cast<std::byte*>(as_pointer(memory_)) + round_up(-span_.begin, kFullAlignment);
  }

  void fill_once(const Transfer& transfer) {
    if (std::exchange(is_filled_, true)) return;
    const Permutation bytes = plain_move(parse_dtype("uint8"), {span_.bytes()}, {1}, {1});
    run_in_boxes(bytes, Work(bytes), {pointer() + span_.begin, host_ + span_.begin}, 1 << kSource,
                 transfer);
  }

 private:
  std::byte* host_;
  Span span_;
  CUstream stream_;
  CUdeviceptr memory_ = 0;
  bool is_filled_ = false;
};

// Operands at one address share a mirror, so that they still are one tensor.
Span span_at(const void* address, const Work& work, const Addresses& host) {
  Span all;
  for (const OperandId id : work.operands()) {
    const Span& span = work.view(id).span;
    if (std::ranges::count(host.all(id), address) > 0)
      all = {std::min(all.begin, span.begin), std::max(all.end, span.end)};
  }
  return all;
}

Addresses mirror_all(const Work& work, const Addresses& host, OperandSet mirrored,
                     const Transfer& transfer, std::list<Mirror>& mirrors) {
  const auto mirror_of = [&](OperandId id, void* address) -> void* {
    auto mirror = std::ranges::find(mirrors, address, &Mirror::host);
    if (mirror == mirrors.end()) {
      mirror = mirrors.emplace(mirrors.end(), span_at(address, work, host), address,
                               transfer.queue.stream);
    }
    if (!work.overwrites(id)) mirror->fill_once(transfer);
    return mirror->pointer();
  };
  Addresses addresses;
  for (const OperandId id : work.operands()) {
    const bool is_list = id < kSides && !host.list(id).empty();
    for (void* address : host.all(id)) {
      void* own = mirrored[id] ? mirror_of(id, address) : address;
      is_list ? addresses.add_to_list(id, own) : addresses.set(id, own);
    }
  }
  return addresses;
}

}  // namespace

void run_on_mirrors(const Request& request, const Work& work, const Addresses& addresses,
                    OperandSet mirrored, const Transfer& transfer, const Launcher& launch) {
  const ContextScope scope(transfer.queue);
  const RelaxedCapture relaxed;
  std::list<Mirror> mirrors;
  const Addresses on_gpu = mirror_all(work, addresses, mirrored, transfer, mirrors);
  launch(on_gpu, transfer.queue.stream);
  for (const OperandId id : work.operands()) {
    if (!mirrored[id] || !work.view(id).is_written) continue;
    const Permutation move = move_of_written(request, work, id);
    const Work moved(move);
    // A move of bytes starts at the first of the span.
    const Int offset = work.view(id).span.begin - moved.view(kDestination).span.begin;
    for (std::size_t i = 0; i < addresses.all(id).size(); ++i) {
      run_in_boxes(move, moved,
                   {static_cast<std::byte*>(addresses.all(id)[i]) + offset,
                    static_cast<std::byte*>(on_gpu.all(id)[i]) + offset},
                   1 << kDestination, transfer);
    }
  }
}

}  // namespace permuted

#include <list>

#include "client/transfer/transfer.hpp"
#include "core/base/error.hpp"
#include "core/cpu/workers.hpp"

namespace permuted {
namespace {

constexpr Int kBytesComparedAtOnce = 16 * kMiB;

// What the operands at one address do there. They share a mirror, so that they still are one
// tensor.
struct Use {
  Span span;
  bool is_written = false;
  bool is_overwritten = true;  // Every byte is written, and none is read.
};

Use use_of(const void* address, const Work& work, const Addresses& host) {
  Use use;
  for (const OperandId id : work.operands()) {
    if (std::ranges::count(host.all(id), address) == 0) continue;
    const View& view = work.view(id);
    use.span = {std::min(use.span.begin, view.span.begin), std::max(use.span.end, view.span.end)};
    use.is_written |= view.is_written;
    use.is_overwritten &= work.overwrites(id);
  }
  return use;
}

void copy_bytes(std::byte* to, std::byte* from, Int bytes, OperandId on_host,
                const Transfer& transfer) {
  const Permutation copy = plain_move(parse_dtype("uint8"), {bytes}, {1}, {1});
  run_in_boxes(copy, Work(copy), {to, from}, 1 << on_host, transfer);
}

// A copy on the GPU of the bytes that some views span.
class Mirror {
 public:
  // Unlike cuMemFree, a stream's own way to free it does not wait for other streams.
  Mirror(const Use& use, void* host, const Transfer& transfer)
      : use_(use), host_(static_cast<std::byte*>(host)), transfer_(transfer) {
    const Int bytes = round_up(-use.span.begin, kFullAlignment) + use.span.end;
    check(driver().cuMemAllocAsync(&memory_, bytes, transfer.queue.stream),
          fmt::format("allocate {} bytes on the GPU", bytes));
  }
  ~Mirror() { driver().cuMemFreeAsync(memory_, transfer_.queue.stream); }
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;

  [[nodiscard]] const void* host() const { return host_; }

  // Of the element at index zero.
  [[nodiscard]] std::byte* pointer() const {
    return static_cast<std::byte*>(as_pointer(memory_)) +
           round_up(-use_.span.begin, kFullAlignment);
  }

  void upload() {
    if (use_.is_overwritten) return;
    const Span& span = use_.span;
    if (use_.is_written) before_.assign(host_ + span.begin, host_ + span.end);
    copy_bytes(pointer() + span.begin, use_.is_written ? before_.data() : host_ + span.begin,
               span.bytes(), kSource, transfer_);
  }

  void write_back() const {
    const Span& span = use_.span;
    if (use_.is_overwritten) {
      copy_bytes(host_ + span.begin, pointer() + span.begin, span.bytes(), kDestination, transfer_);
    } else if (use_.is_written) {
      write_back_changes();
    }
  }

 private:
  // The bytes between our elements are not ours, and another thread may have written them since.
  void write_back_changes() const {
    std::vector<std::byte> after(std::min(use_.span.bytes(), kBytesComparedAtOnce));
    for (Int done = 0; done < use_.span.bytes(); done += kBytesComparedAtOnce) {
      const Int offset = use_.span.begin + done;
      const Int bytes = std::min(kBytesComparedAtOnce, use_.span.end - offset);
      copy_bytes(after.data(), pointer() + offset, bytes, kDestination, transfer_);
      const auto write_changes = [now = after.data(), old = before_.data() + done,
                                  to = host_ + offset](Int begin, Int end) {
        for (Int i = begin; i < end; ++i) {
          if (now[i] != old[i]) to[i] = now[i];
        }
      };
      in_parts(bytes, kSlotBytes, write_changes, transfer_.threads);
    }
  }

  Use use_;
  std::byte* host_;
  const Transfer& transfer_;
  CUdeviceptr memory_ = 0;
  std::vector<std::byte> before_;
};

Addresses mirror_all(const Work& work, const Addresses& host, OperandSet mirrored,
                     const Transfer& transfer, std::list<Mirror>& mirrors) {
  const auto mirror_of = [&](void* address) -> void* {
    const auto known = std::ranges::find(mirrors, address, &Mirror::host);
    if (known != mirrors.end()) return known->pointer();
    mirrors.emplace_back(use_of(address, work, host), address, transfer).upload();
    return mirrors.back().pointer();
  };
  Addresses addresses;
  for (const OperandId id : work.operands()) {
    const bool is_list = id < kSides && !host.list(id).empty();
    for (void* address : host.all(id)) {
      void* own = mirrored[id] ? mirror_of(address) : address;
      is_list ? addresses.add_to_list(id, own) : addresses.set(id, own);
    }
  }
  return addresses;
}

}  // namespace

void run_on_mirrors(const Work& work, const Addresses& addresses, OperandSet mirrored,
                    const Transfer& transfer, const Launcher& launch) {
  const ContextScope scope(transfer.queue);
  const RelaxedCapture relaxed;
  std::list<Mirror> mirrors;
  launch(mirror_all(work, addresses, mirrored, transfer, mirrors), transfer.queue.stream);
  for (const Mirror& mirror : mirrors) mirror.write_back();
}

}  // namespace permuted

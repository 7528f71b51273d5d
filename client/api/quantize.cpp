#include <permuted/permuted.hpp>

#include "client/tiers/kernel_store.hpp"

namespace permuted {
namespace {

void launch_quantizing(KernelStore& store, const Quantization& quantization, Direction direction,
                       const PartPointers& pointers, Stream stream) {
  QuantizeProblem problem = lower(quantization, direction);
  if (problem.writes_nothing()) return;
  check_addresses(problem, pointers);
  take_alignment(problem, pointers);
  const int device = store.device(any_memory(problem, pointers));
  const QuantizeAnalysis analysis = analyse(std::move(problem));
  store.quantize_kernel(quantization, analysis, device).launch(analysis, pointers, stream);
}

}  // namespace

void Client::quantize(const Quantization& quantization, const QuantizedPointers& destination,
                      const void* source, Stream stream) const {
  launch_quantizing(*store_, quantization, Direction::kQuantize, pointers_of(source, destination),
                    stream);
}

void Client::dequantize(const Quantization& quantization, void* destination,
                        const QuantizedPointers& source, Stream stream) const {
  launch_quantizing(*store_, quantization, Direction::kDequantize, pointers_of(destination, source),
                    stream);
}

}  // namespace permuted

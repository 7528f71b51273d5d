#include "operator.hpp"

namespace permuted::python {

View sample_like(const View& real, Ints shape, Int gap) {
  Ints padded = shape;
  if (!padded.empty()) padded.back() += gap;
  return {real.type, real.device, std::move(shape), dense_strides(span_of(padded))};
}

Sample sample_of(Call call, const Views& real_results) {
  const Outline outline = call.form->op->outline(call).value();
  Views results;
  for (std::size_t i = 0; i < outline.shapes.size(); ++i)
    results.push_back(sample_like(real_results[i], outline.shapes[i]));
  if (call.form->writes == Writes::kSelf) results[0] = call.arrays[0];
  if (call.form->writes == Writes::kOut) call.out = results[0];
  return {std::move(call), std::move(results)};
}

}  // namespace permuted::python

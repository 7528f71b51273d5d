// What we know of one of PyTorch's operators. table.hpp has a row for each.
#pragma once

#include "client/python/native/accelerate/pieces.hpp"

namespace permuted::python {

// What can be told of a call in a few nanoseconds.
struct Glance {
  Outcome outcome;  // kTaken means that it is worth reading.
  Int bytes;        // About those of its result.
};

struct Outline {
  boost::container::small_vector<Ints, 1> shapes;  // Of the results.
  Ints traits{};  // What else, beside the tensors' patterns, may decide the results' strides.
};

// A call of the same kind as a real one, on tensors whose contents we choose.
struct Sample {
  Call call;
  Views results;
};
using Samples = std::vector<Sample>;

// All but `glance` are pure: they read no element and call no PyTorch.
struct Operator {
  // With `min_bytes` of 0, it rules out only what is empty.
  Glance (*glance)(const Form& form, torch::Raws raws, Int min_bytes);
  // Nothing for arguments that PyTorch would refuse, or that we do not understand.
  std::optional<Outline> (*outline)(const Call& call);
  // For results of the outline's shapes. No pieces if we cannot do the call exactly.
  Pieces (*cut)(const Call& call, const Views& results);
  // What must give PyTorch's bits before any call with these types is taken.
  Samples (*samples)(const Call& call, const Views& results);
  // Whether a host tensor with no axes may stand beside a GPU's, as a number.
  bool takes_numbers = false;
  // Whether it moves elements between the host and a GPU.
  bool transfers = false;
};

// A tensor of a sample, in C order. With a gap between its rows, it makes PyTorch take its kernel
// for strided tensors.
View sample_like(const View& real, Ints shape, Int gap = 0);
// Gives a call its results, whose types are those of the real ones.
Sample sample_of(Call call, const Views& real_results);

// A sample's tensor runs through all values of its elements' upper 16 bits in each block of this
// many elements, except the first.
constexpr Int kSampleBlock = Int{1} << 16;

}  // namespace permuted::python

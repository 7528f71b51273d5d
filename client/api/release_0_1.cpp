// For programs that were compiled against 0.1.0. Its Permutation was shorter. So each function that
// takes one now has an abi_tag, and is defined here once more under the symbol that it had then.
#include <permuted/permuted.hpp>

namespace permuted::release_0_1 {

struct OldPermutation {
  std::string dtype;
  std::vector<std::int64_t> shape, axes;
  std::string pattern;
  std::map<std::string, std::int64_t> sizes;
  std::vector<std::int64_t> source_strides, destination_strides;
  std::int64_t source_alignment, destination_alignment;
  std::string source_layout, destination_layout, destination_dtype;
  Operand scale, bias;
  bool conjugates, saturates;
  std::vector<std::int64_t> padded_shape;
  double fill;
  std::optional<Pages> pages;
  std::int64_t list_length;
  bool in_place;

  [[nodiscard]] Permutation upgraded() const {
    return {dtype,
            shape,
            axes,
            pattern,
            sizes,
            source_strides,
            destination_strides,
            source_alignment,
            destination_alignment,
            source_layout,
            destination_layout,
            destination_dtype,
            scale,
            bias,
            conjugates,
            saturates,
            padded_shape,
            fill,
            pages,
            list_length,
            in_place};
  }
};

// A member function's `this` is passed as a first argument is.
PERMUTED_EXPORT Kernel kernel(const Client& client, const OldPermutation& old) asm(
    "_ZNK8permuted6Client6kernelERKNS_11PermutationE");
Kernel kernel(const Client& client, const OldPermutation& old) {
  return client.kernel(old.upgraded());
}

PERMUTED_EXPORT void launch(
    const Client& client, const OldPermutation& old, const Pointers& pointers,
    Stream
        stream) asm("_ZNK8permuted6Client6launchERKNS_11PermutationERKNS_8PointersEP11CUstream_st");
void launch(const Client& client, const OldPermutation& old, const Pointers& pointers,
            Stream stream) {
  client.launch(old.upgraded(), pointers, stream);
}

PERMUTED_EXPORT void
prepare(const Client& client, const OldPermutation& old, const std::vector<ExtentRange>& ranges) asm(
    "_ZNK8permuted6Client7prepareERKNS_11PermutationERKSt6vectorINS_11ExtentRangeESaIS5_EE");
void prepare(const Client& client, const OldPermutation& old,
             const std::vector<ExtentRange>& ranges) {
  client.prepare(old.upgraded(), ranges);
}

PERMUTED_EXPORT Explanation
explain(const Client& client, const OldPermutation& old, const std::string& arch) asm(
    "_ZNK8permuted6Client7explainERKNS_11PermutationERKNSt7__cxx1112basic_stringIcSt11char_"
    "traitsIcESaIcEEE");
Explanation explain(const Client& client, const OldPermutation& old, const std::string& arch) {
  return client.explain(old.upgraded(), arch);
}

PERMUTED_EXPORT std::vector<std::int64_t> shape_after(const OldPermutation& old) asm(
    "_ZN8permuted12result_shapeERKNS_11PermutationE");
std::vector<std::int64_t> shape_after(const OldPermutation& old) {
  return result_shape(old.upgraded());
}

PERMUTED_EXPORT bool overlaps(const OldPermutation& old, const Pointers& pointers) asm(
    "_ZN8permuted11may_overlapERKNS_11PermutationERKNS_8PointersE");
bool overlaps(const OldPermutation& old, const Pointers& pointers) {
  return may_overlap(old.upgraded(), pointers);
}

PERMUTED_EXPORT void on_host(const OldPermutation& old, const Pointers& pointers) asm(
    "_ZN8permuted15permute_on_hostERKNS_11PermutationERKNS_8PointersE");
void on_host(const OldPermutation& old, const Pointers& pointers) {
  permute_on_host(old.upgraded(), pointers);
}

}  // namespace permuted::release_0_1

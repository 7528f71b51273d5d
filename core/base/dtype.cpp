#include "core/base/dtype.hpp"

#include <array>
#include <cctype>
#include <string>

#include "core/base/error.hpp"

namespace permuted {
namespace {

struct Spellings {
  DType dtype;
  std::array<std::string_view, 3> aliases;
};

// Numbers in aliases count bits, as in "i8". NumPy's byte codes would clash with them.
// "float8_e4m3" is left out: in ml_dtypes it is another format, with infinities.
constexpr std::array<Spellings, 24> kDTypes{{
    {{"float32", 4, 4}, {"fp32", "f32", "single"}},
    {{"float16", 2, 2}, {"fp16", "f16", "half"}},
    {{"bfloat16", 2, 2}, {"bf16"}},
    {{"float64", 8, 8}, {"fp64", "f64", "double"}},
    {{"float8_e4m3fn", 1, 1}, {"fp8_e4m3fn", "fp8_e4m3", "e4m3"}},
    {{"float8_e5m2", 1, 1}, {"fp8_e5m2", "e5m2"}},
    {{"float8_e8m0fnu", 1, 1}, {"float8_e8m0", "fp8_e8m0", "e8m0"}},
    {{"bool", 1, 1}, {"bool_"}},
    {{"int8", 1, 1}, {"i8"}},
    {{"int16", 2, 2}, {"i16", "short"}},
    {{"int32", 4, 4}, {"i32"}},
    {{"int64", 8, 8}, {"i64", "long"}},
    {{"uint8", 1, 1}, {"u8"}},
    {{"uint16", 2, 2}, {"u16"}},
    {{"uint32", 4, 4}, {"u32"}},
    {{"uint64", 8, 8}, {"u64"}},
    {{"complex32", 4, 2}, {"c32", "chalf"}},
    {{"complex64", 8, 4}, {"c64"}},
    {{"complex128", 16, 8}, {"c128", "cdouble"}},
    // Stand-ins for any other type. Their elements can be moved, but not used as numbers.
    {{"bits8", 1, 1}, {}},
    {{"bits16", 2, 2}, {}},
    {{"bits32", 4, 4}, {}},
    {{"bits64", 8, 8}, {}},
    {{"bits128", 16, 8}, {}},
}};

// Words that mean one width in NumPy and another in PyTorch, with PyTorch's meaning.
constexpr std::array<std::array<std::string_view, 2>, 3> kTorchOnly{
    {{"torch.float", "float32"}, {"torch.int", "int32"}, {"torch.cfloat", "complex64"}}};

constexpr std::array<std::string_view, 8> kModules{"torch.", "numpy.", "np.", "jax.numpy.",
                                                   "jnp.",   "cupy.",  "cp.", "ml_dtypes."};

std::string_view without_module(std::string_view name) {
  for (const auto& [spelling, meaning] : kTorchOnly) {
    if (name == spelling) return meaning;
  }
  for (const std::string_view module : kModules) {
    if (name.starts_with(module)) return name.substr(module.size());
  }
  return name;
}

}  // namespace

DType parse_dtype(std::string_view text, std::string_view field) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const std::string_view name = without_module(lower);
  for (const auto& [dtype, aliases] : kDTypes) {
    if (name == dtype.name) return dtype;
    if (!name.empty() && std::ranges::find(aliases, name) != aliases.end()) return dtype;
  }
  std::string known;
  for (const Spellings& entry : kDTypes) {
    known += fmt::format("{}{}", known.empty() ? "" : ", ", entry.dtype.name);
  }
  reject<WrongType>("{}: {} is not one of {}", field, in_quotes(text), known);
}

}  // namespace permuted

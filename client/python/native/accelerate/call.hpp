// One call of an operator, as plain data.
#pragma once

#include "client/python/native/accelerate/torch/arguments.hpp"
#include "client/python/native/accelerate/torch/registration.hpp"

namespace permuted::python {

using torch::ElementType;
using torch::Ints;
using torch::View;
using Views = boost::container::small_vector<View, 3>;

// Taken, or why a call was left to PyTorch.
enum class Outcome : std::uint8_t {
  kTaken,
  kSmall,
  kAlreadyFast,
  kFirstCall,
  kCompiling,
  kTimed,
  kBetweenDevices,
  kManyPieces,
  kType,
  kOtherBits,
  kFlags,
  kOverlap,
  kIrregular
};
inline constexpr std::array kOutcomeNames{
    "taken", "small",           "already fast", "first call", "compiling",
    "timed", "between devices", "many pieces",  "type",       "other bits",
    "flags", "overlap",         "irregular"};

// What one overload of an operator writes: results that it makes, its first argument, or its last.
enum class Writes : std::uint8_t { kResults, kSelf, kOut };

struct Operator;

// One overload of an operator.
struct Form {
  const Operator* op;
  std::size_t row;  // In the table of operators.
  Writes writes;
  const char* name;
  std::vector<torch::Raw> parameters;  // Only their kinds count.
  torch::Results (*call)(const torch::Kernel&, torch::KeySet, torch::Raws);

  [[nodiscard]] std::size_t index() const { return 3 * row + static_cast<std::size_t>(writes); }
};

struct Number {
  double real;
  std::optional<Int> integer{};  // If it was given as one.
};

// A tensor or a list of them, as a stretch of Call::arrays.
struct Arrays {
  std::size_t first;
  std::size_t count = 1;
};

// One integer or boolean is a list of one.
using Argument = std::variant<std::monostate, Arrays, Number, Ints, std::string>;

struct Call {
  const Form* form;
  Views arrays{};
  boost::container::small_vector<Argument, 4> arguments{};  // All but `out`.
  std::optional<View> out{};

  // A copy may have one tensor on the host and one on a GPU. It is then that GPU's call.
  [[nodiscard]] bool is_transfer() const { return arrays.front().device != arrays.back().device; }
  [[nodiscard]] const View& on_device() const {
    return arrays.front().device == torch::kHost ? arrays.back() : arrays.front();
  }
  [[nodiscard]] int device() const { return on_device().device; }
  // Null if it makes its results.
  [[nodiscard]] const View* written() const {
    return form->writes == Writes::kSelf ? arrays.data() : out ? &*out : nullptr;
  }

  // The first two are null for an argument of another kind.
  [[nodiscard]] const View* array(std::size_t argument) const {
    const auto* found = std::get_if<Arrays>(&arguments[argument]);
    return found == nullptr ? nullptr : &arrays[found->first];
  }
  [[nodiscard]] const Number* number(std::size_t argument) const {
    return std::get_if<Number>(&arguments[argument]);
  }
  [[nodiscard]] const Ints& integers(std::size_t argument) const {
    return std::get<Ints>(arguments[argument]);
  }
};

// Fills in a Call that has only its form. Returns kTaken unless an argument rules that out.
Outcome read_arguments(torch::Raws raws, Call& call);

// All that the call holds but its pointers, and the setting under which it is judged.
std::string signature_of(const Call& call, Int setting);

// The largest power of two, up to that of a fresh allocation, that divides the address at an offset
// in bytes. The host's code needs none, so there a tensor counts as it would lie on a GPU if fresh.
Int alignment_at(const View& view, Int offset = 0);

inline std::span<const Int> span_of(const Ints& list) { return {list.data(), list.size()}; }
inline Int elements_of(const View& view) { return saturating_product(span_of(view.shape)); }
inline Int bytes_of(const View& view) { return elements_of(view) * view.type->bytes; }

}  // namespace permuted::python

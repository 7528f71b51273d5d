#include "kernels.hpp"

namespace permuted::python {
namespace {

using torch::Functor;
using torch::KeySet;
using torch::Results;
using torch::Tensor;

std::array<Accelerator*, 2> accelerators{};
std::array<const Form*, kFormCount> forms{};

template <Writes kWrites, class Result, class... Parameters>
struct Signature {
  static Results call_theirs(const torch::Kernel& kernel, KeySet keys, torch::Raws raws) {
    return [&]<std::size_t... kIndices>(std::index_sequence<kIndices...>) -> Results {
      const auto call = [&]() -> Result {
        return kernel.call<Result, Parameters...>(
            keys, torch::argument_of<Parameters>(raws[kIndices])...);
      };
      if constexpr (kWrites != Writes::kResults) {
        call();
        return {};
      } else if constexpr (std::is_same_v<Result, Tensor>) {
        return {call()};
      } else {
        return std::apply([](auto&&... each) { return Results{std::move(each)...}; }, call());
      }
    }(std::index_sequence_for<Parameters...>());
  }

  template <Place kPlace, std::size_t kForm>
  static Result unboxed(Functor /*none*/, KeySet keys, Parameters... arguments) {
    Accelerator& own = *accelerator_at(kPlace);
    const std::array raws{torch::raw_of<Parameters>(arguments)...};
    const std::optional<Glance> glance = own.glance(*forms[kForm], raws);
    if (!glance) return own.theirs[kForm].template call<Result, Parameters...>(keys, arguments...);
    Results results = own.call(*forms[kForm], keys, raws, *glance);
    if constexpr (kWrites != Writes::kResults) {
      return *std::get<const Tensor*>(kWrites == Writes::kSelf ? raws.front() : raws.back());
    } else if constexpr (std::is_same_v<Result, Tensor>) {
      return std::move(results[0]);
    } else {
      return std::make_from_tuple<Result>(std::move(results));
    }
  }

  template <Place kPlace, std::size_t kForm>
  static void boxed(Functor /*none*/, const void* op, KeySet keys, void* stack) {
    const torch::Kernel& theirs = accelerator_at(kPlace)->theirs[kForm];
    theirs.boxed(theirs.functor, op, keys, stack);
  }

  template <std::size_t kRow>
  static void add_to(std::vector<Overload>& overloads) {
    constexpr auto kOwn = std::get<kRow>(kRows);
    constexpr const char* kName = kOwn.overloads[static_cast<std::size_t>(kWrites)];
    constexpr std::size_t kForm = 3 * kRow + static_cast<std::size_t>(kWrites);
    if constexpr (kName != nullptr) {
      forms[kForm] =
          new Form{kOwn.op, kRow, kWrites, kName, {torch::blank_raw<Parameters>()...}, call_theirs};
      overloads.push_back({forms[kForm],
                           {boxed<Place::kHost, kForm>, boxed<Place::kGpu, kForm>},
                           {reinterpret_cast<void*>(unboxed<Place::kHost, kForm>),
                            reinterpret_cast<void*>(unboxed<Place::kGpu, kForm>)}});
    }
  }
};

template <std::size_t kRow, class Result, class... Parameters>
void add_row(const Row<Result(Parameters...)>& /*row*/, std::vector<Overload>& overloads) {
  using Written = const Tensor&;
  Signature<Writes::kResults, Result, Parameters...>::template add_to<kRow>(overloads);
  Signature<Writes::kSelf, Written, Parameters...>::template add_to<kRow>(overloads);
  Signature<Writes::kOut, Written, Parameters..., Written>::template add_to<kRow>(overloads);
}

}  // namespace

Accelerator*& accelerator_at(Place place) { return accelerators[static_cast<std::size_t>(place)]; }

const std::vector<Overload>& all_overloads() {
  static const auto kOverloads = []<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
    std::vector<Overload> overloads;
    (add_row<kIndices>(std::get<kIndices>(kRows), overloads), ...);
    return overloads;
  }(std::make_index_sequence<kOperatorNames.size()>());
  return kOverloads;
}

}  // namespace permuted::python

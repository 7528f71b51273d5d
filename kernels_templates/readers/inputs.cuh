// The further inputs of a kernel. The planner gives each one a Way, by its layout.
#pragma once

#include "common/chunks.cuh"
#include "common/geometry.cuh"

namespace permuted::device {

enum class Way {
  kUniform,   // It does not vary within a thread's store, so one load serves the vector.
  kVector,    // It is contiguous where the destination is, so loads are as wide as it is aligned.
  kStaged,    // It is contiguous where the source is, and passes through shared memory beside it.
  kGathered,  // Element by element.
};

// `kNumber` counts the further inputs. An early input is loaded before the tile's barrier. A staged
// one has its buffer at `kSharedOffset`.
template <U32 kNumber, Way kHow, U32 kElementBytes, U32 kElementsPerLoad, bool kEarly = false,
          U32 kSharedOffset = 0>
struct Input {
  static constexpr U32 kOffset = kSides + kNumber;  // Among an element's Offsets.
  static constexpr Way kWay = kHow;
  static constexpr U32 kBytes = kElementBytes;
  static constexpr U32 kLoad = kElementsPerLoad;
  static constexpr bool kIsEarly = kEarly;
  static constexpr U32 kBuffer = kSharedOffset;

  template <U32 kWidth, class Plan>
  static PERMUTED_INLINE Bits<kWidth> load(const Tensors<Plan>& tensors,
                                           typename Plan::Index offset) {
    return hardware::load_input<Bits<kWidth>>(tensors.inputs[kNumber] + to_signed(offset));
  }

  // For an offset that may be that of an idle thread, or of padding. It then reads another place.
  template <U32 kWidth, class Plan>
  static PERMUTED_INLINE Bits<kWidth> load_anywhere(const Tensors<Plan>& tensors,
                                                    typename Plan::Index offset) {
    using Index = typename Plan::Index;
    const InputSpan& span = tensors.values->spans[kNumber];
    const Index starts = static_cast<Index>(span.bytes) - (kWidth - 1);
    // The origin is aligned for a wide load, but with masks it may be padding.
    const Index elsewhere = kWidth > kBytes ? tensors.geometry.origin.at[kOffset] : 0;
    return load<kWidth>(tensors,
                        offset - static_cast<Index>(span.begin) < starts ? offset : elsewhere);
  }
};

// One input's elements for a vector of kCount.
template <class Input, U32 kCount>
struct Loaded {
  static constexpr U32 kAtOnce = Input::kWay == Way::kStaged ? 1 : smaller(Input::kLoad, kCount);
  static constexpr U32 kWidth = kAtOnce * Input::kBytes;

  // load(i) gives kWidth bytes, from element i on.
  template <class Load>
  PERMUTED_INLINE void fill(Load load) {
    PERMUTED_UNROLL
    for (U32 i = 0; i < kCount / kAtOnce; ++i) pieces[i] = load(i * kAtOnce);
  }

  PERMUTED_INLINE Bits<Input::kBytes> at(U32 i) const {
    return element_of<Input::kBytes>(pieces[i / kAtOnce], i % kAtOnce);
  }

  Bits<kWidth> pieces[kCount / kAtOnce];
};

template <class... Inputs>
struct InputList {
  // Calls visit(Input{}) for each.
  template <class Visit>
  static PERMUTED_INLINE void for_each([[maybe_unused]] Visit visit) {
    (visit(Inputs{}), ...);
  }

  // The elements of all of them for one vector.
  template <U32 kCount>
  struct Elements : Loaded<Inputs, kCount>... {
    template <class Input>
    PERMUTED_INLINE Loaded<Input, kCount>& of(Input) {
      return *this;
    }

    // Calls function(first.., element i of each input).
    template <class Function, class... First>
    PERMUTED_INLINE auto pass([[maybe_unused]] U32 i, Function function, First... first) const {
      return function(first..., Loaded<Inputs, kCount>::at(i)...);
    }
  };
};

template <class Plan, U32 kCount>
using InputElements = typename Plan::Inputs::template Elements<kCount>;

}  // namespace permuted::device

// A call of an operator as launches of ours.
#pragma once

#include "call.hpp"
#include "core/request/request.hpp"

namespace permuted::python {

// One launch.
struct Piece {
  struct Place {
    std::size_t tensor;  // Among the call's arrays, and after them its results.
    Int offset = 0;      // In bytes.
  };

  Request request;
  // One for each array of an Evaluation, or for each member of a Permutation's list.
  boost::container::small_vector<Place, 3> sources;
  boost::container::small_vector<Place, 1> destinations;

  // `memory` has a pointer for each tensor.
  [[nodiscard]] Addresses addresses_in(std::span<std::byte* const> memory) const {
    const auto at = [&](const Place& place) { return memory[place.tensor] + place.offset; };
    Addresses addresses(at(destinations[0]), nullptr);
    for (int i = 0; i < std::ssize(sources); ++i) {
      if (destinations.size() == 1) {
        addresses.set(operand_of_array(i), at(sources[i]));
      } else {
        addresses.add_to_list(kSource, at(sources[i]));
        addresses.add_to_list(kDestination, at(destinations[i]));
      }
    }
    return addresses;
  }
};

using Pieces = std::vector<Piece>;

// A braced list would copy it.
inline Pieces only(Piece piece) {
  Pieces pieces;
  pieces.push_back(std::move(piece));
  return pieces;
}

}  // namespace permuted::python

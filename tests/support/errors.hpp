#pragma once

#include <gmock/gmock.h>

#include <permuted/error.hpp>

namespace permuted::test {

// Matches a callable that throws an Error with this code, and with each of the words in its
// message.
template <class... Words>
auto fails_with(Code code, Words... words) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(words))...));
}

template <class... Words>
auto is_refused(Words... words) {
  return fails_with(Code::kInvalidArgument, words...);
}

}  // namespace permuted::test

// The stored form of a cache entry, format 1. Numbers are little-endian.
//
//   offset  bytes
//        0      8  "PERMUTED"
//        8      4  format version
//       12     32  hash_fields(key as hex, payload)
//       44      -  payload: an internal.Compiled, or an internal.TuningRecord
//
// The checksum covers the key, so an entry under another's name is as damaged as a torn one.
#pragma once

#include <optional>

#include "server/cache/key.hpp"

namespace permuted {

std::string encode_entry(const Key& key, std::string_view payload);

// Nothing if it is damaged, is for another key, or has a version that this build does not know.
std::optional<std::string> decode_entry(const Key& key, std::string_view entry);

}  // namespace permuted

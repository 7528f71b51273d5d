// The stored form of a cache entry, format 1. Numbers are little-endian.
//
//   offset  bytes
//        0      8  "PERMUTED"
//        8      4  format version
//       12     32  hash_fields(key as hex, payload)
//       44      -  payload: an internal.Compiled, or an internal.TuningRecord
//
// The checksum covers the key, so an entry under another's name is as damaged as a torn one.
// In the remote cache, the entry is followed by its HMAC-SHA-256 under the fleet's secret.
#pragma once

#include <optional>

#include "jit/cache/key.hpp"

namespace permuted {

constexpr int kEntryHeaderBytes = 44;

// What an entry holds. Each kind is kept apart, on disk and in the remote cache.
enum class EntryKind { kKernel, kTuning };

// "kernels" or "tuning"
std::string_view folder_name(EntryKind kind);

std::string encode_entry(const Key& key, std::string_view payload);

// Nothing if it is damaged, is for another key, or has a version that this build does not know.
std::optional<std::string> decode_entry(const Key& key, std::string_view entry);

// Whether a later version may have written the entry. If so, it must not be reported as damaged.
bool is_of_later_format(std::string_view entry);

std::string encode_signed_entry(const Key& key, std::string_view payload, std::string_view secret);

// As decode_entry, but also returns nothing if the entry was not signed with this secret.
std::optional<std::string> decode_signed_entry(const Key& key, std::string_view entry,
                                               std::string_view secret);

}  // namespace permuted

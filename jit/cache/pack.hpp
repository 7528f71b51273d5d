// A pack: kernels in one file, for machines with no compiler. Little-endian:
//
//   offset  bytes
//        0      8  "PERMPACK"
//        8      4  format version: 2, or 1 if its kernels have the arguments of 0.2.0
//       12     32  hash_fields(payload)
//       44      -  payload: an internal.Pack
#pragma once

#include <permuted/internal/messages.pb.h>

#include <permuted/error.hpp>

namespace permuted {

constexpr std::string_view kPackMagic = "PERMPACK";

std::string encode_pack(const internal::Pack& pack);

// Someone else could have put code into it.
class UntrustedPack : public Error {
 public:
  using Error::Error;
};

// Throws kFailedPrecondition, with the path and the cause, for any file that is not a whole pack.
internal::Pack read_pack(const std::string& path);

}  // namespace permuted

#include "proto/wire/fault.hpp"

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace permuted {

internal::Fault to_wire(const Error& error) {
  internal::Fault fault;
  fault.set_code(std::string(code_name(error.code())));
  fault.set_message(as_utf8(error.what()));
  return fault;
}

Error from_wire(const internal::Fault& fault) {
  return {code_from_name(fault.code()).value_or(Code::kInternal), fault.message()};
}

}  // namespace permuted

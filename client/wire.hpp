// Conversions between core's types and the messages in proto/.
#pragma once

#include <permuted/internal/messages.pb.h>
#include <permuted/v1/kernel_service.pb.h>

#include <permuted/error.hpp>

#include "core/recipe.hpp"

namespace permuted {

v1::Problem to_wire(const Permutation& permutation);
Permutation from_wire(const v1::Problem& problem);

v1::Recipe to_wire(const Recipe& recipe);
// Refuses a version that this build does not know, and a recipe that makes no sense.
Recipe from_wire(const v1::Recipe& message);

v1::Launch to_wire(const Binding& binding);

v1::TensorMapArguments to_wire(const TensorMapArguments& arguments);
TensorMapArguments from_wire(const v1::TensorMapArguments& message);

internal::Fault to_wire(const Error& error);
Error from_wire(const internal::Fault& fault);

template <class List, class Field>
List list_of(const Field& field) {
  return List(field.begin(), field.end());
}

template <class Field, class List>
void assign(Field* field, const List& list) {
  field->Assign(list.begin(), list.end());
}

}  // namespace permuted

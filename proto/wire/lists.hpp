// Between Protobuf's repeated fields and our own lists.
#pragma once

namespace permuted {

template <class List, class Field>
List list_of(const Field& field) {
  return List(field.begin(), field.end());
}

template <class Field, class List>
void assign(Field* field, const List& list) {
  field->Assign(list.begin(), list.end());
}

}  // namespace permuted

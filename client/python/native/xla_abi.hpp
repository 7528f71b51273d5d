// The start of each struct of XLA's foreign function interface that we use, as in version 0.3 of
// xla/ffi/api/c_api.h. XLA adds fields only at their ends.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace permuted::python::xla {

constexpr int kMinorVersion = 3;
constexpr int kMetadataExtension = 1;
constexpr int kInitializeStage = 2;

struct Extension {
  std::size_t size;
  int type;
  Extension* next;
};

// Most structs start so.
struct Head {
  std::size_t size;
  Extension* extensions = nullptr;
};

struct Version {
  Head head;
  int major_number;
  int minor_number;
};

// With this extension, XLA asks a handler what it is, and gives it no work.
struct MetadataRequest {
  Extension extension;
  struct Metadata {
    std::size_t size;
    Version version;
    std::uint32_t traits;
  }* metadata;
};

struct Buffer {
  Head head;
  int dtype;
  void* data;
  std::int64_t rank;
  const std::int64_t* shape;
};

struct Text {
  const char* data;
  std::size_t size;
};

struct Array {
  int dtype;
  std::size_t size;
  const void* data;
};

struct Buffers {
  Head head;
  std::int64_t count;
  const int* types;
  const Buffer* const* items;
};

struct Attributes {
  Head head;
  std::int64_t count;
  const int* types;
  const Text* const* names;
  const void* const* values;
};

struct NewError {
  Head head;
  const char* message;
  int code;  // The same numbers as ours.
};

struct StreamQuery {
  Head head;
  void* context;
  void* stream;
};

struct Api {
  Head head;
  Version version;
  const void* internal;
  void* (*make_error)(NewError*);
  std::array<const void*, 3> other_functions;
  void* (*get_stream)(StreamQuery*);  // Returns an error, or null.
};

struct CallFrame {
  Head head;
  const Api* api;
  void* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

}  // namespace permuted::python::xla

#pragma once

#include <string>
#include <string_view>

namespace permuted {

// What a command writes. An output replaces only a file of its own kind, so that a slip on the
// command line destroys nothing.
enum class FileKind { kArray, kCubin, kCudaSource, kPicture, kPack, kCases, kQuantization };

// Such as "a .npy file".
std::string_view name_of(FileKind kind);

// For a regular file.
bool holds(const std::string& path, FileKind kind);

// PTX in a cubin's place ends in a NUL, which does not belong in a text file.
std::string_view as_file(std::string_view cubin);

}  // namespace permuted

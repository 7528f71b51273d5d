#include "server/cli/stage_flags.hpp"

#include <cstdlib>
#include <filesystem>

#include "core/error.hpp"
#include "server/cli/npy.hpp"
#include "server/cli/text.hpp"

namespace permuted {

StageOperands::StageOperands(const StageFlags& flags, Permutation& permutation) {
  permutation.scale = read("--scale", flags.scale, pointers_.scale);
  permutation.bias = read("--bias", flags.bias, pointers_.bias);
  std::optional<Int> count;
  Pages pages{
      .axis = flags.page_axis,
      .source_index_dtype =
          read_indices("--pages", flags.source_pages, pointers_.source_pages, count),
      .destination_index_dtype = read_indices("--destination-pages", flags.destination_pages,
                                              pointers_.destination_pages, count),
      .destination_extent = flags.destination_extent};
  if (!count && (flags.page_axis != 0 || flags.destination_extent))
    reject("--page-axis, --destination-extent: they go with --pages or --destination-pages");
  if (!count) return;
  pages.count = *count;
  permutation.pages = pages;
}

Operand StageOperands::read(std::string_view flag, const std::string& text, const void*& data) {
  if (text.empty()) return {};
  char* end = nullptr;
  if (const double value = std::strtod(text.c_str(), &end); *end == '\0') return {.value = value};
  std::error_code ignored;
  if (const std::size_t colon = text.find(':');
      colon != std::string::npos && !std::filesystem::exists(text, ignored))
    return {.dtype = text.substr(0, colon), .shape = parse_integers(flag, text.substr(colon + 1))};
  const std::string_view file = files_.emplace_back(text).contents();
  const NpyHeader header = parse_npy(text, file);
  const Permutation array = header.as_source();
  data = file.data() + header.data_offset;
  return {.dtype = array.dtype, .shape = array.shape, .strides = array.source_strides};
}

std::string StageOperands::read_indices(std::string_view flag, const std::string& text,
                                        const void*& data, std::optional<Int>& count) {
  if (text.empty()) return "";
  const Operand indices = read(flag, text, data);
  if (indices.shape.size() != 1)
    reject("{}: {} must be a list of indices: a .npy file, or such as int32:2048", flag,
           in_quotes(text));
  if (count && *count != indices.shape[0])
    reject("{}: it has {} indices, but --pages has {}", flag, indices.shape[0], *count);
  count = indices.shape[0];
  return indices.dtype;
}

}  // namespace permuted

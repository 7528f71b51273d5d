#include "cli/formats/operand_flags.hpp"

#include <cstdlib>
#include <filesystem>

#include "cli/formats/text.hpp"
#include "core/base/error.hpp"

namespace permuted {

GivenOperands::GivenOperands(const OperandFlags& flags, Permutation& permutation) {
  for (const OperandRow& row : kFactorRows)
    permutation.*row.factor = read(row, flags.texts[row.id]);
  permutation.pages = read_pages(flags);
}

Inputs GivenOperands::inputs() const {
  Inputs all;
  for (const NpyArray& file : files_) all.push_back({file.path()});
  return all;
}

Operand GivenOperands::read(const OperandRow& row, const std::string& text) {
  if (text.empty()) return {};
  char* end = nullptr;
  if (const double value = std::strtod(text.c_str(), &end); *end == '\0') return {.value = value};
  // Reading the file says what is wrong with one that cannot even be looked for.
  std::error_code unknown;
  if (text != "-" && !std::filesystem::exists(text, unknown)) {
    if (const std::size_t colon = text.find(':'); colon != std::string::npos) {
      return {.dtype = text.substr(0, colon),
              .shape = parse_integers(row.flag, text.substr(colon + 1))};
    }
    if (!unknown)
      reject("{}: {} is no file, and neither a real number nor DTYPE:SHAPE", row.flag,
             in_quotes(text));
  }
  NpyArray& file = files_.emplace_back(text);
  file.unswap();
  const Permutation array = file.header().as_source();
  addresses_.set(row.id, file.data().data());
  return {.dtype = array.dtype, .shape = array.shape, .strides = array.source_strides};
}

std::optional<Pages> GivenOperands::read_pages(const OperandFlags& flags) {
  Pages pages{.axis = flags.page_axis, .destination_extent = flags.destination_extent};
  const OperandRow* first = nullptr;
  for (const OperandRow& row : kPageIndexRows) {
    const std::string& text = flags.texts[row.id];
    if (text.empty()) continue;
    const Operand indices = read(row, text);
    if (indices.shape.size() != 1) {
      reject("{}: {} must be a list of indices: a .npy file, or such as int32:2048", row.flag,
             in_quotes(text));
    }
    if (first != nullptr && pages.count != indices.shape[0])
      reject("{}: it has {} indices, but {} has {}", row.flag, indices.shape[0], first->flag,
             pages.count);
    first = &row;
    pages.count = indices.shape[0];
    pages.*row.index_dtype = indices.dtype;
  }
  if (first != nullptr) return pages;
  if (flags.page_axis != 0 || flags.destination_extent)
    reject("--page-axis, --destination-extent: they go with --pages or --destination-pages");
  return std::nullopt;
}

}  // namespace permuted

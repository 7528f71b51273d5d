#include "server/cli/formats/npy.hpp"

#include <fmt/format.h>

#include <cctype>
#include <set>

#include "core/base/error.hpp"
#include "server/cli/formats/text.hpp"

namespace permuted {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr Int kHeaderAlignment = 64;

// The Python dictionary that a header holds.
class DictionaryReader {
 public:
  DictionaryReader(std::string_view name, std::string_view text) : name_(name), rest_(text) {}

  NpyHeader read() {
    NpyHeader header;
    std::set<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = read_string();
      expect(":");
      if (!keys.insert(key).second) refuse("each key once");
      read_value(key, header);
      if (!accept(",") && !rest_.starts_with('}')) refuse("',' or '}'");
    }
    if (keys.size() != 3)
      reject("{}: the header must have 'descr', 'fortran_order' and 'shape'", name_);
    return header;
  }

 private:
  void read_value(std::string_view key, NpyHeader& header) {
    if (key == "descr") {
      if (accept("["))
        reject("{}: it holds a structured array; only arrays of plain numbers are supported",
               name_);
      header.descr = read_string();
    } else if (key == "fortran_order") {
      header.is_fortran_order = accept("True");
      if (!header.is_fortran_order) expect("False");
    } else if (key == "shape") {
      expect("(");
      std::string numbers(read_until(')'));
      std::erase(numbers, 'L');  // Python 2 wrote it after long integers.
      header.shape = parse_integers(fmt::format("{}: shape", name_), numbers);
    } else {
      reject("{}: the header has the unknown key {}", name_, in_quotes(key));
    }
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(in_quotes(token));
  }

  std::string_view read_until(char closer) {
    const std::size_t end = rest_.find(closer);
    if (end == std::string_view::npos) refuse(in_quotes({&closer, 1}));
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::string_view read_string() {
    if (accept("\"")) return read_until('"');
    expect("'");
    return read_until('\'');
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    reject("{}: the header is malformed: it needs {} at {}", name_, wanted,
           in_quotes(rest_.substr(0, 40)));
  }

  std::string_view name_;
  std::string_view rest_;
};

constexpr std::array<std::pair<char, std::string_view>, 5> kKinds{
    {{'b', "bool"}, {'i', "int"}, {'u', "uint"}, {'f', "float"}, {'c', "complex"}}};

DType number_type(char kind, Int bytes, bool is_swapped) {
  const auto* known = std::ranges::find(kKinds, kind, &std::pair<char, std::string_view>::first);
  const bool is_number = kind == 'b'   ? bytes == 1
                         : kind == 'c' ? bytes >= 8
                                       : bytes <= 8 && (kind != 'f' || bytes > 1);
  if (known == kKinds.end() || !is_number || is_swapped)
    return parse_dtype(fmt::format("bits{}", 8 * bytes));
  return parse_dtype(kind == 'b' ? "bool" : fmt::format("{}{}", known->second, 8 * bytes));
}

// A descr is a byte order, a kind, a width in bytes and, for times, a unit. NumPy has no kind for
// bfloat16 and fp8, and writes them as "V2" and "V1" or "f1".
DType dtype_of(std::string_view name, std::string_view descr) {
  std::string_view code = descr.substr(0, descr.find('['));
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const bool is_plain =
      code.size() >= 2 && std::string_view("biufcVSmM").find(code[0]) != std::string_view::npos &&
      std::ranges::all_of(
          descr, [](unsigned char c) { return std::isgraph(c) != 0 && c != '\'' && c != '\\'; });
  for (const Int bytes : {1, 2, 4, 8, 16}) {
    if (is_plain && code.substr(1) == std::to_string(bytes))
      return number_type(code[0], bytes, descr.starts_with('>') && bytes > 1);
  }
  reject("{}: the dtype {} is not supported; it must be a number of 1, 2, 4, 8 or 16 bytes", name,
         in_quotes(descr));
}

// Returns the dictionary's text.
std::string_view split_header(std::string_view name, std::string_view file) {
  if (!file.starts_with(kMagic)) {
    reject("{}: it is not a .npy file: {}", name,
           file.starts_with("PK") ? "it is a zip archive, perhaps .npz; unpack it first"
                                  : "it does not start with NumPy's magic string");
  }
  const std::size_t length_at = kMagic.size() + 2;
  const int version =
      file.size() > kMagic.size() ? static_cast<unsigned char>(file[kMagic.size()]) : 1;
  if (version < 1 || version > 3)
    reject("{}: .npy version {} is not one of 1, 2 and 3", name, version);
  const std::size_t text_at = length_at + (version == 1 ? 2 : 4);
  std::size_t length = 0;
  for (std::size_t i = std::min(text_at, file.size()); i-- > length_at;)
    length = length << 8 | static_cast<unsigned char>(file[i]);
  if (file.size() < text_at + length)
    reject("{}: it is cut off: it ends within its header, after {} bytes", name, file.size());
  return file.substr(text_at, length);
}

}  // namespace

Permutation NpyHeader::as_source() const {
  Permutation source{.dtype = std::string(dtype.name), .shape = shape};
  if (!is_fortran_order) return source;
  Int stride = 1;
  for (const Int extent : shape) {
    source.source_strides.push_back(stride);
    stride = saturating_product(stride, extent);
  }
  return source;
}

NpyHeader parse_npy(std::string_view name, std::string_view file) {
  const std::string_view text = split_header(name, file);
  NpyHeader header = DictionaryReader(name, text).read();
  header.dtype = dtype_of(name, header.descr);
  header.data_offset = text.end() - file.begin();
  if (std::ranges::any_of(header.shape, [](Int extent) { return extent < 0; })) {
    reject("{}: the shape ({}) has a negative extent", name, fmt::join(header.shape, ", "));
  }
  const Int needed = saturating_product(saturating_product(header.shape), header.dtype.bytes);
  const Int present = std::ssize(file) - header.data_offset;
  if (present < needed) {
    reject("{}: it is cut off: the shape ({}) needs {} bytes of data, but it has {}", name,
           fmt::join(header.shape, ", "), needed, present);
  }
  if (header.data_offset % header.dtype.alignment != 0) {
    reject("{}: its data starts at byte {}, but must be aligned as NumPy writes it", name,
           header.data_offset);
  }
  return header;
}

std::string npy_descr(const DType& dtype) {
  const auto is_its = [&](const auto& kind) { return dtype.name.starts_with(kind.second); };
  const auto* kind = std::ranges::find_if(kKinds, is_its);
  const bool is_numpys =
      kind != kKinds.end() && number_type(kind->first, dtype.bytes, false).name == dtype.name;
  return fmt::format("{}{}{}", dtype.bytes == 1 ? '|' : '<', is_numpys ? kind->first : 'V',
                     dtype.bytes);
}

std::string format_npy_header(std::string_view descr, std::span<const Int> shape) {
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 descr, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // Even 64 axes leave the length within version 1's two bytes.
  const Int prefix = std::ssize(kMagic) + 4;
  text.resize(round_up(prefix + std::ssize(text) + 1, kHeaderAlignment) - prefix, ' ');
  text.back() = '\n';
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(text.size() & 0xFF),
                     static_cast<char>(text.size() >> 8)} +
         text;
}

}  // namespace permuted

#include "cli/formats/npy.hpp"

#include <fmt/format.h>

#include <bit>
#include <boost/algorithm/string/predicate.hpp>
#include <cctype>
#include <set>

#include "cli/formats/text.hpp"
#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr Int kHeaderAlignment = 64;
constexpr Int kMaxElementBytes = 16;
constexpr int kMaxRecordDepth = 32;

constexpr std::array<std::pair<char, std::string_view>, 5> kKinds{
    {{'b', "bool"}, {'i', "int"}, {'u', "uint"}, {'f', "float"}, {'c', "complex"}}};

DType number_type(char kind, Int bytes) {
  const auto* known = std::ranges::find(kKinds, kind, &std::pair<char, std::string_view>::first);
  const bool is_number = kind == 'b'   ? bytes == 1
                         : kind == 'c' ? bytes >= 8
                                       : bytes <= 8 && (kind != 'f' || bytes > 1);
  if (known == kKinds.end() || !is_number) return parse_dtype(fmt::format("bits{}", 8 * bytes));
  return parse_dtype(kind == 'b' ? "bool" : fmt::format("{}{}", known->second, 8 * bytes));
}

// A type as NumPy spells it is a byte order, a kind, a width and, for times, a unit. NumPy has no
// kind for bfloat16 and fp8, and writes them as "V2" and "V1" or "f1".
struct TypeCode {
  char kind;
  Int bytes;
  bool is_big_endian;
  std::optional<DType> named{};  // For one that the file calls by its name in ml_dtypes.
};

// NumPy writes codes, but other writers use these, and NumPy reads them too. The widths are those
// of 64-bit Linux.
constexpr auto kOtherSpellings = std::to_array<std::array<std::string_view, 2>>({
    {"b1", " ? bool bool_ "},
    {"i1", " b byte int8 "},
    {"i2", " h short int16 "},
    {"i4", " i intc int32 "},
    {"i8", " l q p n int int_ intp long longlong int64 "},
    {"u1", " B ubyte uint8 "},
    {"u2", " H ushort uint16 "},
    {"u4", " I uintc uint32 "},
    {"u8", " L Q P N uint uintp ulong ulonglong uint64 "},
    {"f2", " e half float16 "},
    {"f4", " f single float32 "},
    {"f8", " d float double float64 "},
    {"f16", " g longdouble float128 "},
    {"c8", " F csingle complex64 "},
    {"c16", " D complex cdouble complex128 "},
    {"M8", " M datetime64 "},
    {"m8", " m timedelta64 "},
    {"S1", " c "},
    {"V1",
     " int2 uint2 int4 uint4 float4_e2m1fn float6_e2m3fn float6_e3m2fn float8_e3m4 float8_e4m3 "
     "float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz "},
});
constexpr std::array<std::string_view, 4> kNamedNumbers{"bfloat16", "float8_e4m3fn", "float8_e5m2",
                                                        "float8_e8m0fnu"};

std::string_view as_code(std::string_view spelling) {
  for (const auto& [code, others] : kOtherSpellings) {
    if (others.find(fmt::format(" {} ", spelling)) != std::string_view::npos) return code;
  }
  return spelling;
}

TypeCode parse_type_code(std::string_view name, std::string_view text) {
  constexpr Int kBytesPerCharacter = 4;
  std::string_view code = text.substr(0, text.find('['));
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (std::ranges::count(kNamedNumbers, code) > 0) {
    const DType dtype = parse_dtype(code);
    return {'V', dtype.bytes, text.starts_with('>') && dtype.bytes > 1, dtype};
  }
  code = as_code(code);
  const bool is_plain =
      code.size() >= 2 && code.size() <= 6 && code.find_first_of("biufcVSUmM") == 0 &&
      code.find_first_not_of("0123456789", 1) == std::string_view::npos &&
      std::ranges::all_of(
          text, [](unsigned char c) { return std::isgraph(c) != 0 && c != '\'' && c != '\\'; });
  if (!is_plain)
    reject("{}: the dtype {} is not supported: it is not plain data", name, in_quotes(text));
  const Int bytes = parse_integer(name, code.substr(1)) * (code[0] == 'U' ? kBytesPerCharacter : 1);
  return {code[0], bytes, text.starts_with('>') && bytes > 1};
}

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
      read_descr(header);
    } else if (key == "fortran_order") {
      header.is_fortran_order = accept("True");
      if (!header.is_fortran_order) expect("False");
    } else if (key == "shape") {
      header.shape = read_shape();
    } else {
      reject("{}: the header has the unknown key {}", name_, in_quotes(key));
    }
  }

  std::vector<Int> read_shape() {
    expect("(");
    std::string numbers(read_until(')'));
    std::erase(numbers, 'L');  // Python 2 wrote it after long integers.
    return parse_integers(fmt::format("{}: shape", name_), numbers);
  }

  void read_descr(NpyHeader& header) {
    accept("");
    const std::string_view start = rest_;
    const TypeCode type = read_type(0);
    header.descr = start.substr(0, start.size() - rest_.size());
    if (type.bytes > kMaxElementBytes ||
        !std::has_single_bit(static_cast<std::uint64_t>(type.bytes))) {
      reject(
          "{}: the dtype {} is not supported: it has {} bytes, but elements have 1, 2, 4, 8 or 16",
          name_, in_quotes(header.descr), type.bytes);
    }
    const DType number = type.named.value_or(number_type(type.kind, type.bytes));
    header.dtype = type.is_big_endian ? number_type('V', type.bytes) : number;
    if (header.dtype.name != number.name) header.unswapped = number;
  }

  // A record is a list of (name, type) or (name, type, shape). Its padding is among them.
  TypeCode read_type(int depth) {  // NOLINT(misc-no-recursion): up to kMaxRecordDepth
    if (depth == kMaxRecordDepth || !accept("[")) return parse_type_code(name_, read_string());
    Int bytes = 0;
    while (!accept("]")) {
      expect("(");
      skip_field_name();
      Int field_bytes = read_type(depth + 1).bytes;
      if (accept(","))
        field_bytes = saturating_product(field_bytes, saturating_product(read_shape()));
      expect(")");
      bytes += std::clamp<Int>(field_bytes, 0, kGiB);
      accept(",");
    }
    return {'V', bytes, false};
  }

  // It may come with a title.
  void skip_field_name() {
    const bool has_title = accept("(");
    read_string();
    if (has_title) {
      expect(",");
      read_string();
      expect(")");
    }
    expect(",");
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
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != closer) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) refuse(in_quotes({&closer, 1}));
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::string_view read_string() {
    accept("u");  // Python 2 wrote it before some.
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

// Returns the dictionary's text.
std::string_view split_header(std::string_view name, std::string_view file) {
  if (!file.starts_with(kNpyMagic)) {
    reject("{}: it is not a .npy file: {}", name,
           file.starts_with("PK") ? "it is a zip archive, perhaps .npz; unpack it first"
                                  : "it does not start with NumPy's magic string");
  }
  const std::size_t length_at = kNpyMagic.size() + 2;
  const int version =
      file.size() > kNpyMagic.size() ? static_cast<unsigned char>(file[kNpyMagic.size()]) : 1;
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
  header.is_utf8 = file[kNpyMagic.size()] == 3;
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
  return header;
}

void check_npy_name(const std::string& path) {
  for (const char* suffix :
       {".safetensors", ".npz",    ".pt",     ".pth", ".ckpt",  ".h5",      ".hdf5",
        ".onnx",        ".gguf",   ".mat",    ".nc",  ".pkl",   ".parquet", ".keras",
        ".hdf",         ".pickle", ".joblib", ".pb",  ".arrow", ".zarr"}) {
    if (boost::iends_with(path, suffix))
      reject("{}: permuted writes only NumPy's .npy format, not {}; name it .npy", path, suffix);
  }
}

std::string npy_descr(const DType& dtype) {
  const auto is_its = [&](const auto& kind) { return dtype.name.starts_with(kind.second); };
  const auto* kind = std::ranges::find_if(kKinds, is_its);
  const bool is_numpys =
      kind != kKinds.end() && number_type(kind->first, dtype.bytes).name == dtype.name;
  return fmt::format("'{}{}{}'", dtype.bytes == 1 ? '|' : '<', is_numpys ? kind->first : 'V',
                     dtype.bytes);
}

std::string format_npy_header(std::string_view descr, std::span<const Int> shape, bool is_utf8) {
  constexpr Int kMostInVersion1 = 0xFFFF - kHeaderAlignment;
  std::string text = fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': ({}{}), }}",
                                 descr, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const char version = is_utf8 ? '\3' : std::ssize(text) > kMostInVersion1 ? '\2' : '\1';
  const int length_bytes = version == 1 ? 2 : 4;
  std::string prefix = std::string(kNpyMagic) + version + '\0';
  const Int start = std::ssize(prefix) + length_bytes;
  text.resize(round_up(start + std::ssize(text) + 1, kHeaderAlignment) - start, ' ');
  text.back() = '\n';
  for (int i = 0; i < length_bytes; ++i) prefix += static_cast<char>(text.size() >> 8 * i & 0xFF);
  return prefix + text;
}

}  // namespace permuted

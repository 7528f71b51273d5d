#include "jit/nvrtc/compilation.hpp"

#include <fmt/format.h>

#include <regex>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"
#include "core/base/text.hpp"
#include "jit/nvrtc/standard_headers.hpp"

namespace permuted {
namespace {

constexpr std::size_t kMaxLineBytes = 4 * kKiB;
constexpr const char* kDefaultToDevice = "--device-as-default-execution-space";
constexpr std::string_view kPublicFolder = "permuted/";

// None of these reads or writes a file, or makes anything but a cubin.
constexpr std::array<std::string_view, 16> kAllowedOptions{
    "--std=c\\+\\+(17|20)",
    "--use_fast_math",
    "--fmad=(true|false)",
    "--ftz=(true|false)",
    "--prec-div=(true|false)",
    "--prec-sqrt=(true|false)",
    "--maxrregcount=[0-9]+",
    "--generate-line-info",
    "--device-debug",
    "--restrict",
    "--extra-device-vectorization",
    "--device-int128",
    "--disable-warnings",
    kDefaultToDevice,
    "--ptxas-options=((-v|--verbose|-O[0-3]|--?warn-(on-)?spills|-dlcm=c[agsv]),?)+",
    "--diag-suppress=[0-9,]+"};

// NVRTC takes most options with one dash or two, and has short names for some.
std::string long_form(const std::string& option) {
  static const std::map<std::string, std::string> kShortNames{
      {"--G", "--device-debug"},
      {"--lineinfo", "--generate-line-info"},
      {"--w", "--disable-warnings"},
      {"--default-device", kDefaultToDevice}};
  constexpr std::string_view kToAssembler = "--Xptxas";
  std::string spelled = option.starts_with("--") ? option : "-" + option;
  if (spelled.starts_with(kToAssembler) && spelled.size() > kToAssembler.size())
    return "--ptxas-options=" + spelled.substr(kToAssembler.size() + 1);
  const auto found = kShortNames.find(spelled);
  return found == kShortNames.end() ? spelled : found->second;
}

std::string checked_option(const std::string& option) {
  static const std::regex kAllowed(fmt::to_string(fmt::join(kAllowedOptions, "|")));
  std::string spelled = long_form(option);
  if (option.size() > 64 || !std::regex_match(spelled, kAllowed)) {
    std::string allowed = fmt::to_string(fmt::join(kAllowedOptions, " "));
    std::erase(allowed, '\\');
    reject(
        "options: {} is not allowed; defines, headers and arch have fields of their own, and the "
        "options are {}",
        in_quotes(option), allowed);
  }
  return spelled;
}

// NVRTC takes C strings, so it would silently drop what follows a zero.
const std::string& checked_text(std::string_view field, const std::string& text) {
  if (text.find('\0') != std::string::npos) reject("{}: it may not hold a zero byte", field);
  return text;
}

const std::string& checked_line(std::string_view field, const std::string& text) {
  if (text.size() > kMaxLineBytes || text.find_first_of("\r\n") != std::string::npos)
    reject("{}: {} must be one line of at most 4 KiB", field, in_quotes(text));
  return checked_text(field, text);
}

Headers checked_headers(const v1::CompileRequest& request) {
  Headers headers(request.headers().begin(), request.headers().end());
  checked_text("source", request.source());
  for (const auto& [name, text] : headers) {
    if (checked_line("headers", name).empty() || name.starts_with(kPublicFolder))
      reject("headers: the name {} may not be empty, or start with {}", in_quotes(name),
             kPublicFolder);
    checked_text("headers", text);
  }
  return headers;
}

}  // namespace

internal::Compilation generated_compilation(std::string source, std::string arch) {
  internal::Compilation compilation;
  compilation.set_source(std::move(source));
  compilation.set_arch(std::move(arch));
  compilation.set_file_name("kernel.cu");
  return compilation;
}

internal::Compilation users_compilation(const v1::CompileRequest& request, const std::string& arch,
                                        const internal::CompilerLibrary& nvrtc,
                                        std::chrono::milliseconds time_limit) {
  if (request.source().empty()) reject("source: it is empty");
  internal::Compilation compilation = generated_compilation(request.source(), arch);
  compilation.set_is_users(true);
  if (!request.file_name().empty())
    compilation.set_file_name(checked_line("file_name", request.file_name()));
  compilation.set_label(compilation.file_name());
  for (const std::string& name : request.name_expressions())
    compilation.add_name_expressions(checked_line("name_expressions", name));
  for (int i = 0; i < request.options_size(); ++i) {
    std::string option = request.options(i);
    if (option == "-Xptxas" && i + 1 < request.options_size()) option += "=" + request.options(++i);
    // We always give this one, and NVRTC warns of a repeat.
    if (const std::string checked = checked_option(option); checked != kDefaultToDevice)
      compilation.add_options(checked);
  }
  // Protobuf's maps have no order, but a key needs one.
  for (const auto& [name, value] :
       std::map<std::string, std::string>(request.defines().begin(), request.defines().end())) {
    if (!is_identifier(name)) reject("defines: {} must be a C++ identifier", in_quotes(name));
    compilation.add_options(
        fmt::format("--define-macro={}={}", name, checked_line("defines", value)));
  }
  Headers headers = checked_headers(request);
  const SearchPath toolkit{
      .folders = {nvrtc.header_folders().begin(), nvrtc.header_folders().end()},
      .built_in = standard_headers_for(request.source(), headers),
      .defines = {request.defines().begin(), request.defines().end()},
      .deadline = std::chrono::steady_clock::now() + time_limit};
  gather_headers(*compilation.mutable_source(), toolkit, headers);
  for (auto& [name, text] : headers) {
    internal::Compilation::Header& header = *compilation.add_headers();
    header.set_name(name);
    header.set_text(std::move(text));
  }
  return compilation;
}

std::vector<std::string> options_of(const internal::Compilation& compilation) {
  std::vector<std::string> options{"--gpu-architecture=" + compilation.arch(), kDefaultToDevice};
  const auto is_dialect = [](const std::string& option) { return option.starts_with("--std="); };
  if (std::ranges::none_of(compilation.options(), is_dialect)) options.emplace_back("--std=c++17");
  if (!compilation.is_users()) options.emplace_back("--device-int128");
  options.insert(options.end(), compilation.options().begin(), compilation.options().end());
  return options;
}

std::vector<SourceFile> headers_of(const internal::Compilation& compilation) {
  std::vector<SourceFile> files;
  for (const SourceFile& file : kernel_templates()) {
    if (!compilation.is_users() || file.name.starts_with(kPublicFolder)) files.push_back(file);
  }
  for (const internal::Compilation::Header& header : compilation.headers())
    files.push_back({header.name(), header.text()});
  return files;
}

}  // namespace permuted

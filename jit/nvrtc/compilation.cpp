#include "jit/nvrtc/compilation.hpp"

#include <fmt/format.h>

#include <regex>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"
#include "core/base/text.hpp"
#include "jit/includes/includes.hpp"

namespace permuted {
namespace {

constexpr std::size_t kMaxSourceBytes = 2 * kMiB;
constexpr std::size_t kMaxLineBytes = 4 * kKiB;
constexpr std::string_view kPublicFolder = "permuted/";

// None of these reads or writes a file, or makes anything but a cubin.
constexpr std::array<std::string_view, 16> kAllowedOptions{"--std=c\\+\\+(17|20)",
                                                           "--use_fast_math",
                                                           "--fmad=(true|false)",
                                                           "--ftz=(true|false)",
                                                           "--prec-div=(true|false)",
                                                           "--prec-sqrt=(true|false)",
                                                           "--maxrregcount=[0-9]+",
                                                           "--generate-line-info",
                                                           "--lineinfo",
                                                           "--device-debug",
                                                           "--G",
                                                           "--restrict",
                                                           "--extra-device-vectorization",
                                                           "--device-int128",
                                                           "--disable-warnings",
                                                           "--diag-suppress=[0-9,]+"};

// NVRTC takes most with one dash or two.
std::string checked_option(const std::string& option) {
  static const std::regex kAllowed(fmt::to_string(fmt::join(kAllowedOptions, "|")));
  const std::string spelled = option.starts_with("--") ? option : "-" + option;
  if (option.size() > 64 || !std::regex_match(spelled, kAllowed)) {
    std::string allowed = fmt::to_string(fmt::join(kAllowedOptions, " "));
    std::erase(allowed, '\\');
    reject(
        "options: {} is not allowed; defines, headers and arch have fields of their own, and the "
        "options are {}",
        in_quotes(option), allowed);
  }
  return spelled == "--G"          ? "--device-debug"
         : spelled == "--lineinfo" ? "--generate-line-info"
                                   : spelled;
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
  std::size_t bytes = checked_text("source", request.source()).size();
  for (const auto& [name, text] : headers) {
    if (checked_line("headers", name).empty() || name.starts_with(kPublicFolder))
      reject("headers: the name {} may not be empty, or start with {}", in_quotes(name),
             kPublicFolder);
    bytes += checked_text("headers", text).size();
  }
  if (bytes > kMaxSourceBytes)
    fail(Code::kResourceExhausted,
         "source: with its headers it has {} bytes, over the limit of 2 MiB", bytes);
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
                                        const std::string& toolkit_headers) {
  if (request.source().empty()) reject("source: it is empty");
  internal::Compilation compilation = generated_compilation(request.source(), arch);
  compilation.set_is_users(true);
  if (!request.file_name().empty())
    compilation.set_file_name(checked_line("file_name", request.file_name()));
  compilation.set_label(compilation.file_name());
  for (const std::string& name : request.name_expressions())
    compilation.add_name_expressions(checked_line("name_expressions", name));
  for (const std::string& option : request.options())
    compilation.add_options(checked_option(option));
  // Protobuf's maps have no order, but a key needs one.
  for (const auto& [name, value] :
       std::map<std::string, std::string>(request.defines().begin(), request.defines().end())) {
    if (!is_identifier(name)) reject("defines: {} must be a C++ identifier", in_quotes(name));
    compilation.add_options(
        fmt::format("--define-macro={}={}", name, checked_line("defines", value)));
  }
  Headers headers = checked_headers(request);
  if (!toolkit_headers.empty())
    gather_headers(request.source(), "", {toolkit_headers, toolkit_headers + "/cccl"}, headers);
  for (auto& [name, text] : headers) {
    internal::Compilation::Header& header = *compilation.add_headers();
    header.set_name(name);
    header.set_text(std::move(text));
  }
  return compilation;
}

std::vector<std::string> options_of(const internal::Compilation& compilation) {
  std::vector<std::string> options{"--gpu-architecture=" + compilation.arch(),
                                   "--device-as-default-execution-space"};
  const auto is_dialect = [](const std::string& option) { return option.starts_with("--std="); };
  if (std::ranges::none_of(compilation.options(), is_dialect)) options.emplace_back("--std=c++17");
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

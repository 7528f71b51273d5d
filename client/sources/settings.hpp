// The settings that every source of kernels takes from the environment.
#pragma once

#include <cstdint>
#include <permuted/permuted.hpp>

namespace permuted {

// In place of a daemon's address.
constexpr std::string_view kLocalServer = "local";

// `server`, or else $PERMUTED_SERVER. Empty means a private daemon.
std::string server_setting(const ClientOptions& options);

bool names_a_daemon(const ClientOptions& options);

// A path as a user gave it, made absolute. No shell may have seen it, so "~/" is the home folder
// here too. Quotes and spaces around it are slips, and are refused. Empty stays empty.
std::string path_setting(std::string_view field, const std::string& text);

// $PERMUTED_CACHE_DIR, or the user's cache folder. Empty if the user has none.
std::string default_cache_directory();

// `named`, or else $PERMUTED_NVRTC: made absolute, unless it is a bare name for the loader to find.
std::string nvrtc_setting(const std::string& named = "");

// $PERMUTED_EXACT_KERNELS: how many of those a process may load.
std::int64_t exact_kernels_setting();

// One line on standard error.
void print_warning(std::string_view text);

}  // namespace permuted

# Looks for all that the build needs at once, and prints the one command that installs what is missing.
# Each need is a header or a program, and then the Debian package that has it.
set(needs
  fmt/format.h libfmt-dev
  google/protobuf/message.h libprotobuf-dev
  protoc protobuf-compiler
  hwy/highway.h libhwy-dev
  openssl/evp.h libssl-dev)
if(PERMUTED_DAEMON)
  list(APPEND needs
    spdlog/spdlog.h libspdlog-dev
    CLI/CLI.hpp libcli11-dev
    nlohmann/json.hpp nlohmann-json3-dev
    toml++/toml.h libtomlplusplus-dev
    seccomp.h libseccomp-dev
    hiredis/hiredis.h libhiredis-dev
    nghttp2/nghttp2.h libnghttp2-dev
    prometheus/registry.h prometheus-cpp-dev
    zlib.h zlib1g-dev)
endif()

set(missing "")
while(needs)
  list(POP_FRONT needs name package)
  unset(found)
  if(name MATCHES "\\.h(pp)?$")
    find_path(found ${name} NO_CACHE)
  else()
    find_program(found ${name} NO_CACHE)
  endif()
  if(NOT found)
    list(APPEND missing ${package})
  endif()
endwhile()

find_package(Boost 1.81 CONFIG QUIET)
if(NOT Boost_FOUND)
  # Debian 12's plain package is too old, and later releases have no package of this name.
  cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_CODENAME)
  if(release STREQUAL bookworm)
    list(APPEND missing libboost1.81-dev)
  else()
    list(APPEND missing libboost-dev)
  endif()
endif()
if(PERMUTED_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_Development.Module_FOUND)
    list(APPEND missing python3-dev)
  endif()
endif()

if(missing)
  list(JOIN missing " " missing)
  # A line that starts with a space is not wrapped.
  message(FATAL_ERROR "permuted needs some packages to be built. On Debian 12, Ubuntu 24.04 or later, run:\n"
                      " sudo apt-get update && sudo apt-get install -y ${missing}\n"
                      "Elsewhere, install the same libraries, or build a wheel with './dev wheel' on such a system.")
endif()

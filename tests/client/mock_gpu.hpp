// A client with a real daemon, on the mock driver's GPU.
#pragma once

#include <dlfcn.h>

#include <csignal>

#include "core/lower/problem.hpp"
#include "tests/support/daemon.hpp"

namespace permuted::test {

class OnMockGpu : public testing::Test {
 protected:
  template <class Result = int, class... Arguments>
  static Result ask_mock(const char* function, Arguments... arguments) {
    static void* const kMock =
        dlopen((test::program_directory() + "/mock/libcuda.so.1").c_str(), RTLD_NOW);
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(kMock, function))(arguments...);
  }
  static int loads() { return ask_mock("mock_load_count"); }

  // Returns the number of the library that was launched.
  static int launch(const Client& client, const Permutation& permutation, Stream stream = nullptr) {
    client.launch(permutation, as_pointer(Int{2} << 40), as_pointer(Int{1} << 40), stream);
    return ask_mock("mock_last_launched_library");
  }
  static int launch(const Kernel& kernel) {
    kernel.launch(as_pointer(Int{2} << 40), as_pointer(Int{1} << 40));
    return ask_mock("mock_last_launched_library");
  }

  // Launches until it gets another kernel than `before`, and returns that.
  static int rise(const Client& client, const Permutation& permutation, int before) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    int library = launch(client, permutation);
    for (; library == before && std::chrono::steady_clock::now() < deadline; usleep(5000))
      library = launch(client, permutation);
    EXPECT_NE(library, before);
    return library;
  }

  void freeze_daemon() { kill(daemon_.process().pid(), SIGSTOP); }
  void thaw_daemon() { kill(daemon_.process().pid(), SIGCONT); }

  const int loads_before_ = loads();  // Loads the mock, so that the client finds it by its name.
  test::Daemon daemon_;
  const Client client_{daemon_.unix_options()};
  const Permutation matrix_{.dtype = "float16", .shape = {4096, 4096}};
};

}  // namespace permuted::test

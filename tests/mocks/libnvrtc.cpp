// A stand-in for NVRTC whose every cubin is the text MOCK_BUILD. It is built twice with one
// version number, to play a library that is replaced, and once as an older one that knows Volta.
#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

constexpr bool kIsOlder = std::string_view(MOCK_BUILD) == "12";

// NOLINTBEGIN(readability-*): the names are nvrtc.h's
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = kIsOlder ? 12 : 13;
  *minor = 0;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kIsOlder ? 5 : 3;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetSupportedArchs(int* numbers) {
  std::ranges::copy(kIsOlder ? std::vector{70, 80, 90, 100, 101} : std::vector{80, 86, 90},
                    numbers);
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t*) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char*) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram, size_t* bytes) {
  *bytes = sizeof MOCK_BUILD - 1;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram, char* cubin) {
  std::memcpy(cubin, MOCK_BUILD, sizeof MOCK_BUILD - 1);
  return NVRTC_SUCCESS;
}
const char* nvrtcGetErrorString(nvrtcResult) { return ""; }
nvrtcResult nvrtcCreateProgram(nvrtcProgram*, const char*, const char*, int, const char* const*,
                               const char* const*) {
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcAddNameExpression(nvrtcProgram, const char*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetLoweredName(nvrtcProgram, const char*, const char**) {
  return NVRTC_ERROR_INVALID_INPUT;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcCompileProgram(nvrtcProgram, int, const char* const*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char*) { return NVRTC_SUCCESS; }
// NOLINTEND(readability-*)

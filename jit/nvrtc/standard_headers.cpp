#include "jit/nvrtc/standard_headers.hpp"

#include "jit/includes/directives.hpp"

namespace permuted {
namespace {

// Each may be read twice, under its two names. libcu++ defines the same macros, and would warn if
// they were spelled otherwise.
constexpr const char* kIntegers = R"(

typedef signed char int8_t, int_least8_t;
typedef unsigned char uint8_t, uint_least8_t;
typedef signed short int16_t, int_least16_t;
typedef unsigned short uint16_t, uint_least16_t;
typedef signed int int32_t, int_least32_t;
typedef unsigned int uint32_t, uint_least32_t;
typedef signed long long int64_t, int_least64_t;
typedef unsigned long long uint64_t, uint_least64_t;
typedef int32_t int_fast32_t;
typedef uint32_t uint_fast32_t;
typedef int64_t int_fast64_t, intptr_t, intmax_t;
typedef uint64_t uint_fast64_t, uintptr_t, uintmax_t;
namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t, ::intmax_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t, ::uintmax_t;
}
#ifndef INT32_MAX
#define INT8_MIN SCHAR_MIN
#define INT16_MIN SHRT_MIN
#define INT32_MIN INT_MIN
#define INT64_MIN LLONG_MIN
#define INT8_MAX SCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT32_MAX INT_MAX
#define INT64_MAX LLONG_MAX
#define UINT8_MAX UCHAR_MAX
#define UINT16_MAX USHRT_MAX
#define UINT32_MAX UINT_MAX
#define UINT64_MAX ULLONG_MAX
#define SIZE_MAX UINT64_MAX
#endif
#ifndef INT64_C
#define INT64_C(X) ((::int_least64_t)(X))
#define UINT64_C(X) ((::uint_least64_t)(X))
#define INT32_C(X) ((::int_least32_t)(X))
#define INT16_C(X) ((::int_least16_t)(X))
#define UINT16_C(X) ((::uint_least16_t)(X))
#define INT8_C(X) ((::int_least8_t)(X))
#define UINT8_C(X) ((::uint_least8_t)(X))
#define UINT32_C(X) ((::uint_least32_t)(X))
#endif
)";

constexpr const char* kIntegerLimits = R"(
#ifndef INT_MAX
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN SCHAR_MIN
#define CHAR_MAX SCHAR_MAX
#define SHRT_MIN (-SHRT_MAX - 1)
#define SHRT_MAX 0x7fff
#define USHRT_MAX 0xffff
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 0x7fffffff
#define UINT_MAX 0xffffffff
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX LLONG_MAX
#define ULONG_MAX ULLONG_MAX
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 0x7fffffffffffffffLL
#define ULLONG_MAX 0xffffffffffffffffUL
#endif
)";

constexpr const char* kFloatLimits = R"(
#ifndef FLT_MAX
#define FLT_MIN 1.17549435082228750796873653722224568e-38F
#define FLT_MAX 3.40282346638528859811704183484516925e+38F
#define FLT_EPSILON 1.19209289550781250000000000000000000e-7F
#define DBL_MIN 2.22507385850720138309023271733240406e-308
#define DBL_MAX 1.79769313486231570814527423731704357e+308
#define DBL_EPSILON 2.22044604925031308084726333618164062e-16
#endif
)";

constexpr const char* kSizes = R"(
namespace std {
using ::size_t;
using ptrdiff_t = decltype((char*)0 - (char*)0);
}
)";

constexpr const char* kMath = R"(
namespace std {
using ::abs, ::fabs, ::fmin, ::fmax, ::fma, ::sqrt, ::pow, ::exp, ::exp2, ::log, ::log2, ::erf;
using ::sin, ::cos, ::tan, ::tanh, ::atan2, ::floor, ::ceil, ::round, ::isnan, ::isinf, ::isfinite;
}
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fffffff)
#endif
)";

// NVRTC has assert and printf built in.
constexpr const char* kNothing = "\n";

}  // namespace

Headers standard_headers_for(std::string_view source, const Headers& headers) {
  std::set<std::string> tested;
  const auto note_tests = [&](std::string_view text) {
    if (text.find("__has_include") == std::string_view::npos) return;
    for (const HeaderName& header : includes_in(text).named) {
      if (header.is_only_tested) tested.insert(header.name);
    }
  };
  note_tests(source);
  for (const auto& [name, text] : headers) note_tests(text);
  Headers standard;
  for (const auto& [stem, text] : Headers{{"stdint", std::string(kIntegerLimits) + kIntegers},
                                          {"limits", kIntegerLimits},
                                          {"float", kFloatLimits},
                                          {"stddef", kSizes},
                                          {"math", kMath},
                                          {"assert", kNothing},
                                          {"stdio", kNothing}}) {
    for (const std::string& name : {stem + ".h", "c" + stem}) {
      if (!tested.contains(name)) standard[name] = text;
    }
  }
  return standard;
}

}  // namespace permuted

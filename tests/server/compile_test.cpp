// Compile, on a real daemon with real NVRTC.
#include <fmt/core.h>

#include <cstring>
#include <future>

#include "client/api/program.hpp"
#include "tests/support/cases/intrinsics.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::Daemon;
using test::fails_with;
using test::is_refused;
using testing::HasSubstr;

v1::CompileResponse compile(const Daemon& daemon, const ProgramSource& source) {
  v1::CompileRequest request = compile_request(source);
  request.set_arch(source.arch.empty() ? "sm_90" : source.arch);
  return daemon.channel().compile(request);
}

auto compiling(const Daemon& daemon, const ProgramSource& source) {
  return [&daemon, source] { return compile(daemon, source); };
}

const ProgramSource kScaleProgram{
    .text =
        "#include \"unit.cuh\"\n#warning mind the gap\n"
        "template <class T> __global__ void scale(T* x) { *x *= UNIT * FACTOR; }",
    .headers = {{"unit.cuh", "#define UNIT 1"}},
    .name_expressions = {"scale<float>", "scale<int>"},
    .defines = {{"FACTOR", "(2 + 1)"}}};

TEST(Compile, KeepsTheCubinItsNamesAndItsWarnings) {
  Daemon daemon;
  const v1::CompileResponse first = compile(daemon, kScaleProgram);
  EXPECT_EQ(first.cache(), "miss");
  EXPECT_EQ(compile(daemon, kScaleProgram).cache(), "memory");
  daemon.restart();
  const v1::CompileResponse again = compile(daemon, kScaleProgram);
  EXPECT_EQ(again.cache(), "disk");
  EXPECT_EQ(again.cubin(), first.cubin());
  EXPECT_EQ(again.lowered_names().at("scale<float>"), "_Z5scaleIfEvPT_");
  EXPECT_THAT(again.cubin(), HasSubstr(again.lowered_names().at("scale<int>")));
  EXPECT_THAT(again.log(), HasSubstr("kernel.cu(2): warning"));
}

TEST(Compile, EachInputIsPartOfTheKey) {
  const Daemon daemon;
  std::vector<ProgramSource> sources(8, kScaleProgram);
  sources[1].text += " ";
  sources[2].headers["unit.cuh"] = "#define UNIT 2";
  sources[3].name_expressions.pop_back();
  sources[4].defines["FACTOR"] = "4";
  sources[5].options = {"-use_fast_math", "--std=c++20", "-lineinfo"};
  sources[6].arch = "sm_90a";
  sources[7].file_name = "other.cu";
  for (const ProgramSource& source : sources) EXPECT_EQ(compile(daemon, source).cache(), "miss");
}

TEST(Compile, AnErrorHasTheUsersOwnLineNumbers) {
  const Daemon daemon;
  EXPECT_THAT(compiling(daemon, {.text = "#include <permuted/intrinsics.cuh>\n\nint x = caf\xE9;",
                                 .file_name = "mine.cu"}),
              is_refused("mine.cu(3): error", "caf"));
  EXPECT_THAT(compiling(daemon, {.text = "#include \"a.h\"", .headers = {{"a.h", "\n?"}}}),
              is_refused("a.h(2): error"));
  EXPECT_THAT(compiling(daemon, {.text = "int x;", .name_expressions = {"absent<1>"}}),
              is_refused("absent"));
}

TEST(Compile, AHeaderOnDiskIsPartOfTheKeyOrRefused) {
  const Daemon daemon;
  const std::string folder = daemon.directory() + "/include";
  std::filesystem::create_directories(folder + "/deep");
  test::write_file(folder + "/deep/outer.h", "#include \"inner.h\"");
  const ProgramSource source{
      .text = "#include <deep/outer.h>\n__global__ void k(int* x) { *x = kValue; }",
      .include_directories = {folder}};
  test::write_file(folder + "/deep/inner.h", "constexpr int kValue = 1;");
  const std::string first = compile(daemon, source).cubin();
  test::write_file(folder + "/deep/inner.h", "constexpr int kValue = 2;");
  EXPECT_NE(compile(daemon, source).cubin(), first);

  const std::string path = "\"" + folder + "/deep/inner.h\"\n";
  for (const std::string& text :
       {"#include " + path, "%:include " + path, "#define P " + path + "#include P"})
    EXPECT_THAT(compiling(daemon, {.text = text}),
                is_refused("cannot open source file", "include directory"));
  EXPECT_NO_THROW(
      compile(daemon, {.text = "#define P " + path + "#if __has_include(P)\n#error seen\n#endif"}));

  // One name may mean two files.
  test::write_file(folder + "/inner.h", "constexpr int kOther = 5;");
  test::write_file(folder + "/angled.h", "#include <inner.h>");
  const std::string uses_both = "\nstatic_assert(kOther == 5 && kValue != 5);";
  for (const std::string& text :
       {"#include \"inner.h\"\n" + source.text, source.text + "\n#include <angled.h>"})
    EXPECT_NO_THROW(compile(daemon, {.text = text + uses_both, .include_directories = {folder}}));
  EXPECT_NO_THROW(compile(daemon, {.text = "#include <inner.h>\nint x = kValue;",
                                   .directory = folder,
                                   .include_directories = {folder + "/deep"}}));
}

TEST(Compile, FindsTheToolkitsHeaders) {
  EXPECT_THAT(
      compile(
          Daemon(),
          {.text =
               "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
               "extern \"C\" __global__ void narrow(half* x, nv_bfloat16* y) { *x = float(*y); }"})
          .cubin(),
      HasSubstr("narrow"));
}

TEST(Compile, ChecksItsRequest) {
  const Daemon daemon;
  for (const char* option :
       {"-I/etc", "--pre-include=/etc/hostname", "--use_fast_math -I/", "-dlto", "--std=c++11", ""})
    EXPECT_THAT(compiling(daemon, {.text = "int x;", .options = {option}}),
                is_refused("options", "not allowed"));
  EXPECT_THAT(compiling(daemon, {.text = "int x;", .defines = {{"A B", ""}}}),
              is_refused("defines", "identifier"));
  EXPECT_THAT(compiling(daemon, {.text = "int x;", .defines = {{"A", "1\n#error"}}}),
              is_refused("defines", "one line"));
  EXPECT_THAT(compiling(daemon, {.text = "int x;", .headers = {{"permuted/intrinsics.cuh", ""}}}),
              is_refused("headers"));
  EXPECT_THAT(compiling(daemon, {.text = std::string("int x;\0?", 8)}), is_refused("zero byte"));
  EXPECT_THAT(compiling(daemon, {}), is_refused("source", "empty"));
  EXPECT_NO_THROW(compile(daemon, {.text = std::string(8 * kMiB, ' ')}));
  EXPECT_THAT(compiling(daemon, {.text = std::string(64 * kMiB, ' '), .headers = {{"a.h", " "}}}),
              fails_with(Code::kResourceExhausted, "64 MiB"));
}

TEST(Compile, CutsALongLog) {
  std::string text;
  for (int i = 0; i < 3000; ++i) text += "#warning " + std::string(100, 'x') + "\n";
  EXPECT_THAT(compile(Daemon(), {.text = text}).log().size(),
              testing::AllOf(testing::Gt(250 * kKiB), testing::Le(256 * kKiB)));
}

// Each level of macros doubles the text, or the time to expand it.
std::string doubling(std::string_view seed) {
  std::string text = fmt::format("#define M0 {}\n", seed);
  for (int level = 1; level <= 40; ++level)
    text += fmt::format("#define M{0} M{1} M{1}\n", level, level - 1);
  return text + "__global__ void k(int* x) { M40 }";
}

TEST(Compile, ThatRunsTooLongIsKilledWhileOthersGoOn) {
  const Daemon daemon(test::kNoGpu, {"--compile-timeout", "4", "--compile-workers", "1"});
  auto endless = std::async(std::launch::async, compiling(daemon, {.text = doubling("")}));
  ASSERT_TRUE(test::eventually([&] { return daemon.worker("user compile") != 0; }));
  EXPECT_EQ(
      daemon.channel().get_kernel(test::kernel_request({.dtype = "int8", .shape = {9, 9}})).cache(),
      "miss");
  EXPECT_THAT([&] { return endless.get(); },
              fails_with(Code::kDeadlineExceeded, "4 s", "--compile-timeout"));
  EXPECT_EQ(compile(daemon, kScaleProgram).cache(), "miss");
}

TEST(Compile, ThatGrowsTooLargeIsKilled) {
  const Daemon daemon(test::kNoGpu, {"--compile-memory", "200MiB"});
  EXPECT_THAT(compiling(daemon, {.text = doubling("++*x;")}),
              fails_with(Code::kResourceExhausted, "--compile-memory"));
  EXPECT_EQ(compile(daemon, kScaleProgram).cache(), "miss");
}

TEST(Compile, BuildsEveryIntrinsicForEachGeneration) {
  const Daemon daemon;
  std::string text;
  for (const test::IntrinsicCase& each : test::intrinsic_cases()) text += each.source();
  for (const char* arch : {"sm_80", "sm_90", "sm_120"})
    EXPECT_EQ(compile(daemon, {.text = text, .arch = arch}).log(), "");
}

TEST(Compile, ALaneCallTakesNarrowReals) {
  const Daemon daemon;
  const std::string text = R"(
      #include <cuda_bf16.h>
      #include <cuda_fp8.h>
      #include <permuted/intrinsics.cuh>
      template <class T> __global__ void k(T* x) {
        *x = permuted::device::activelanepermute_wavewidth(*x, 1, x[1], false);
      })";
  EXPECT_EQ(
      compile(daemon, {.text = text,
                       .name_expressions = {"k<__half>", "k<__nv_bfloat16>", "k<__nv_fp8_e4m3>"},
                       .arch = "sm_90"})
          .log(),
      "");
}

struct Misuse {
  const char* statement;
  const char* message;
};

TEST(Compile, AWrongTypeFailsWithAShortMessageThatNamesTheIntrinsic) {
  const Daemon daemon;
  for (const auto& [statement, message] : std::initializer_list<Misuse>{
           {"ds_bpermute(1, 2.0)",
            "ds_bpermute takes an integer lane and an int32 or float32 value"},
           {"ds_bpermute(1.0F, 2)", "ds_bpermute takes an integer lane"},
           {"ds_permute(1, 2.0)", "ds_permute takes an integer lane and an int32 or float32 value"},
           {"activelanepermute_wavewidth(1.0F, 1, 2.0, false)",
            "activelanepermute_wavewidth takes"},
           {"PERMUTED_SHARED_ARRAY(float, 4, n)",
            "PERMUTED_SHARED_ARRAY takes a type and extents that are constants"},
           {"PERMUTED_SHARED_ARRAY(float, 0)",
            "PERMUTED_SHARED_ARRAY takes one or more extents above zero"},
           {"tile(1) = 0", "a shared array takes one index for each of its dimensions"},
           {"tile[n] = 0", "a shared array takes one index for each of its dimensions"},
           {"view(x, 2, 2)(1, 1, 1) = 0", "a view takes one index for each of its dimensions"},
           {"atomic::add(tile, 1, 1.0F)",
            "atomic::add takes an integer index for one dimension, or a tuple"},
           {"atomic::add(x, tuple(1, 1), 1)",
            "atomic::add takes an integer index for one dimension, or a tuple"},
           {"atomic::add(x, 0, 0.5)", "atomic::add takes an array of 32- or 64-bit numbers"},
           {"get_global_id(0.0)", "get_global_id takes an integer dimension"},
           {"barrier(1.0)", "barrier takes nothing, kLocalMemFence or kGlobalMemFence"},
           {"mem_fence(1.0)", "mem_fence takes kLocalMemFence or kGlobalMemFence"},
           {"Swizzle<3, 4, 2>::apply(n)",
            "Swizzle takes bits >= 0, base >= 0 and abs(shift) >= bits"},
           {"tma::store(map, x, 0.5)", "tma::store takes 1 to 5 integer coordinates"}}) {
    const std::string text = fmt::format(
        "#include <permuted/intrinsics.cuh>\nusing namespace permuted::device;\n"
        "__global__ void k(int* x, int n, const __grid_constant__ tma::TensorMap map) {{\n"
        "  [[maybe_unused]] auto& tile = PERMUTED_SHARED_ARRAY(float, 4, 4);\n  {};\n}}",
        statement);
    const auto is_short = testing::ResultOf(
        [](const Error& error) { return std::strlen(error.what()); }, testing::Lt(1200));
    EXPECT_THAT(compiling(daemon, {.text = text}),
                testing::AllOf(is_refused(message), testing::Throws<Error>(is_short)))
        << statement;
  }
}

}  // namespace
}  // namespace permuted

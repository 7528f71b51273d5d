// libpermuted against a real daemon. The mock driver stands in for the GPU, and counts launches.
#include <dlfcn.h>
#include <permuted/permuted.h>

#include <csignal>
#include <cstring>

#include "core/lower/problem.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::is_refused;

// The mock never touches them.
constexpr std::uintptr_t kSourceAddress = std::uintptr_t{1} << 40;
constexpr std::uintptr_t kDestinationAddress = kSourceAddress * 2;

class ClientTest : public testing::Test {
 protected:
  // Once it is loaded, the client's own dlopen finds it by its name.
  static int launches() {
    static void* const kMock =
        dlopen((test::program_directory() + "/mock/libcuda.so.1").c_str(), RTLD_NOW);
    return reinterpret_cast<int (*)()>(dlsym(kMock, "mock_launch_count"))();
  }
  [[nodiscard]] int new_launches() const { return launches() - launches_before_; }

  const int launches_before_ = launches();
  test::Daemon daemon_;
  const Client client_{daemon_.unix_options()};
  const Permutation matrix_{.dtype = "float16", .shape = {4096, 4096}};
};

TEST_F(ClientTest, ANewSizeOfAKeptClassMakesNoCall) {
  client_.kernel({.dtype = "float16", .shape = {3001, 4096}})
      .launch(as_pointer(kDestinationAddress), as_pointer(kSourceAddress));
  const std::uint64_t before = daemon_.requests();
  for (Int tokens = 3003; tokens < 4096; tokens += 2) {
    client_.launch({.dtype = "float16", .shape = {tokens, 4096}}, as_pointer(kDestinationAddress),
                   as_pointer(kSourceAddress));
  }
  EXPECT_EQ(daemon_.requests(), before + 1);
  EXPECT_EQ(new_launches(), 548);
}

TEST_F(ClientTest, AForcedTmaKernelNamesTheAddressRuleAtLaunch) {
  ClientOptions options = daemon_.unix_options();
  options.strategy = "tma";
  const Kernel kernel = Client(options).kernel({.dtype = "bfloat16", .shape = {64, 64}});
  kernel.launch(as_pointer(kDestinationAddress + 16), as_pointer(kSourceAddress));
  EXPECT_THAT(
      [&] { kernel.launch(as_pointer(kDestinationAddress), as_pointer(kSourceAddress + 12)); },
      is_refused("tma", "source's address must be a multiple of 16"));
  EXPECT_EQ(new_launches(), 1);
}

TEST_F(ClientTest, DescriptorsAreCheckedBeforeTheyAreEncoded) {
  const TensorMap map =
      encode_tensor_map(make_2d_descriptor(as_pointer(kSourceAddress), 512, 512, 64, 64, 2));
  EXPECT_EQ(std::memcmp(map.opaque, &kSourceAddress, sizeof kSourceAddress), 0);
  EXPECT_THAT(
      [] { encode_tensor_map(make_1d_descriptor(as_pointer(kSourceAddress + 12), 64, 48, 2)); },
      is_refused("12 modulo 16", "power of two"));

  const std::array<std::int64_t, 2> shape{512, 96};
  const std::array<std::int64_t, 2> block{8, 48};
  permuted_tensor_map encoded{};
  const permuted_tensor_descriptor descriptor{.struct_size = sizeof descriptor,
                                              .base = as_pointer(kSourceAddress),
                                              .dtype = "float16",
                                              .rank = 2,
                                              .shape = shape.data(),
                                              .block_shape = block.data()};
  EXPECT_EQ(permuted_encode_descriptor(&descriptor, &encoded), 3);
  EXPECT_THAT(permuted_last_error(), testing::HasSubstr("block_shape[1]: 48"));
  const permuted_tensor_map_arguments arguments{.struct_size = sizeof arguments,
                                                .data_type = 6,
                                                .address = as_pointer(kSourceAddress),
                                                .rank = 1,
                                                .dims = shape.data(),
                                                .box = &block[1]};
  EXPECT_EQ(permuted_encode_arguments(&arguments, &encoded), 0);
  EXPECT_EQ(std::memcmp(encoded.opaque, &kSourceAddress, sizeof kSourceAddress), 0);
}

TEST_F(ClientTest, AKernelForALayoutComesThroughTheWire) {
  const char* layout = "SW_3_3_3 o 0 o ((8,512),(64,64)):((64,512),(1,262144))";
  client_.launch({.dtype = "float16",
                  .source_layout = "((3,2),5):((2,1),6)",
                  .destination_layout = "((2,3),5):((3,1),6)"},
                 as_pointer(kDestinationAddress), as_pointer(kSourceAddress));
  const permuted_permutation pack{
      .struct_size = sizeof pack, .dtype = "float16", .destination_layout = layout};
  permuted_client* client = nullptr;
  ASSERT_EQ(permuted_client_create(daemon_.unix_options().server.c_str(), nullptr, &client), 0);
  EXPECT_EQ(permuted_client_launch(client, &pack, as_pointer(kDestinationAddress),
                                   as_pointer(kSourceAddress), nullptr),
            0);
  permuted_client_destroy(client);
  EXPECT_EQ(new_launches(), 2);
  std::int64_t cosize = 0;
  EXPECT_EQ(permuted_layout_cosize(layout, &cosize), 0);
  EXPECT_EQ(cosize, 4096 * 4096);
}

TEST_F(ClientTest, AUsersKernelIsLaunchedInThisProcessFromC) {
  const std::array<const char*, 2> names{"fill<int>"};
  const std::array<permuted_named_text, 2> defines{{{"STEP", "2"}}};
  const permuted_program_source source{
      .struct_size = sizeof source,
      .text = "#warning hello\ntemplate <class T> __global__ void fill(T* x) { *x = STEP; }",
      .name_expressions = names.data(),
      .defines = defines.data()};
  permuted_client* client = nullptr;
  permuted_program* program = nullptr;
  permuted_function* function = nullptr;
  ASSERT_EQ(permuted_client_create(daemon_.unix_options().server.c_str(), nullptr, &client), 0);
  ASSERT_EQ(permuted_program_create(client, &source, &program), 0) << permuted_last_error();
  EXPECT_THAT(permuted_program_log(program), testing::HasSubstr("hello"));
  ASSERT_EQ(permuted_function_create(program, names[0], &function), 0);
  permuted_program_destroy(program);
  permuted_client_destroy(client);

  const permuted_argument argument{&kSourceAddress, sizeof kSourceAddress};
  permuted_launch_config config{
      .struct_size = sizeof config, .grid = {2, 1, 1}, .block = {32, 1, 1}};
  EXPECT_EQ(permuted_function_launch(function, &config, &argument, 1), 0);
  config.grid[0] = 0;
  EXPECT_EQ(permuted_function_launch(function, &config, &argument, 1), 0);
  EXPECT_EQ(permuted_function_launch(function, &config, nullptr, 1), 3);
  permuted_function_destroy(function);
  EXPECT_EQ(new_launches(), 1);
  EXPECT_EQ(daemon_.worker("cuda:0"), 0);
}

// The mock's kernels do nothing, which each example must notice. The emulator checks the kernels.
TEST_F(ClientTest, TheExamplesCompileTheirKernelsAndCheckTheResult) {
  for (const std::string name : {"transpose", "reduce", "row_sums", "port"}) {
    const test::Finished example = test::run_example(
        name, daemon_, {{"LD_LIBRARY_PATH", test::program_directory() + "/mock"}});
    EXPECT_EQ(example.output, "WRONG\n") << example.errors;
  }
  EXPECT_EQ(daemon_.compiles(), 5);
}

TEST_F(ClientTest, StagesComeThroughTheWireAndFromC) {
  const std::array<std::int64_t, 2> shape{3, 2};
  const double bias = 0.5;
  const permuted_operand scale_operand{.dtype = "float32", .rank = 1, .shape = &shape[1]};
  const permuted_operand bias_operand{.value = &bias};
  const permuted_pages pages{.count = 1, .source_index_dtype = "int32"};
  const permuted_permutation permutation{.struct_size = sizeof permutation,
                                         .dtype = "uint8",
                                         .rank = 2,
                                         .shape = shape.data(),
                                         .destination_dtype = "float32",
                                         .scale = &scale_operand,
                                         .bias = &bias_operand,
                                         .pages = &pages};
  const std::array<std::uint8_t, 6> source{1, 2, 3, 4, 5, 6};
  const std::array<float, 2> scale{10, 100};
  const int page = 2;
  std::array<float, 2> result{};
  const permuted_pointers pointers{.struct_size = sizeof pointers,
                                   .destination = result.data(),
                                   .source = source.data(),
                                   .scale = scale.data(),
                                   .source_pages = &page};
  EXPECT_EQ(permuted_permute_on_host_with(&permutation, &pointers), 0) << permuted_last_error();
  EXPECT_THAT(result, testing::ElementsAre(50.5, 600.5));

  permuted_client* client = nullptr;
  ASSERT_EQ(permuted_client_create(daemon_.unix_options().server.c_str(), nullptr, &client), 0);
  EXPECT_EQ(permuted_client_launch_with(client, &permutation, &pointers, nullptr), 0)
      << permuted_last_error();
  permuted_client_destroy(client);
  EXPECT_EQ(new_launches(), 1);
}

TEST_F(ClientTest, AfterPrepareASweepNeedsNoDaemon) {
  Permutation keys{.dtype = "float16", .shape = {8, 1, 32, 128}, .axes = {0, 2, 3, 1}};
  client_.prepare(keys, {{.axis = 1, .first = 1, .last = 4096}});
  EXPECT_LE(daemon_.compiles(), 20);
  kill(daemon_.process().pid(), SIGKILL);
  daemon_.process().wait();
  for (keys.shape[1] = 1; keys.shape[1] <= 4096; ++keys.shape[1])
    client_.launch(keys, as_pointer(kDestinationAddress), as_pointer(kSourceAddress));
  EXPECT_EQ(new_launches(), 4096);
  EXPECT_THAT([&] { return client_.kernel({.dtype = "int8", .shape = {3, 5}}); },
              test::fails_with(Code::kUnavailable, "no daemon answers"));
}

TEST_F(ClientTest, ALessAlignedPointerGetsAKernelOfItsOwn) {
  const Kernel kernel = client_.kernel({.dtype = "float16", .shape = {8192, 8192}});
  kernel.launch(as_pointer(kDestinationAddress), as_pointer(kSourceAddress));
  EXPECT_EQ(daemon_.compiles(), 1);
  kernel.launch(as_pointer(kDestinationAddress), as_pointer(kSourceAddress + 2));
  EXPECT_EQ(daemon_.compiles(), 2);
}

TEST_F(ClientTest, BadPointersLaunchNothing) {
  const Kernel kernel = client_.kernel(matrix_);
  EXPECT_THAT([&] { kernel.launch(as_pointer(kSourceAddress), as_pointer(kSourceAddress)); },
              is_refused("overlaps"));
  EXPECT_THAT(
      [&] { kernel.launch(as_pointer(kDestinationAddress + 1), as_pointer(kSourceAddress)); },
      is_refused("multiple of 2"));
  EXPECT_THAT([&] { client_.launch(matrix_, nullptr, as_pointer(kSourceAddress)); },
              is_refused("null"));
  client_.kernel({.dtype = "int8", .shape = {0, 5}}).launch(nullptr, nullptr);
  EXPECT_EQ(new_launches(), 0);
}

TEST_F(ClientTest, TheCInterfaceLaunchesAndReportsErrors) {
  const std::array<int64_t, 1> shape{12};
  const permuted_size size{"b", 3};
  permuted_permutation permutation{.struct_size = sizeof permutation,
                                   .dtype = "int8",
                                   .rank = 1,
                                   .shape = shape.data(),
                                   .pattern = "(a b) -> b a",
                                   .sizes = &size,
                                   .size_count = 1};
  permuted_client* client = nullptr;
  permuted_kernel* kernel = nullptr;
  ASSERT_EQ(permuted_client_create(daemon_.unix_options().server.c_str(), nullptr, &client), 0);
  const permuted_extent_range range{0, 3, 30};
  EXPECT_EQ(permuted_client_prepare(client, &permutation, &range, 1), 0);
  EXPECT_EQ(permuted_client_launch(client, &permutation, as_pointer(kDestinationAddress),
                                   as_pointer(kSourceAddress), nullptr),
            0);
  ASSERT_EQ(permuted_kernel_create(client, &permutation, &kernel), 0);
  permuted_client_destroy(client);
  EXPECT_EQ(permuted_kernel_launch(kernel, as_pointer(kDestinationAddress),
                                   as_pointer(kSourceAddress), nullptr),
            0);
  permuted_kernel_destroy(kernel);
  EXPECT_EQ(new_launches(), 2);

  std::array<int64_t, PERMUTED_MAX_RANK> result{};
  std::size_t rank = 0;
  ASSERT_EQ(permuted_result_shape(&permutation, result.data(), &rank), 0);
  EXPECT_THAT(std::vector(result.begin(), result.begin() + rank), testing::ElementsAre(3, 4));
  EXPECT_EQ(permuted_kernel_launch(nullptr, nullptr, nullptr, nullptr), 3);
  permutation.struct_size = 0;
  EXPECT_EQ(permuted_result_shape(&permutation, result.data(), &rank), 3);
  EXPECT_THAT(permuted_last_error(), testing::HasSubstr("struct_size"));
}

}  // namespace
}  // namespace permuted

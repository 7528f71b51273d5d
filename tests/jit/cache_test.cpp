#include <gmock/gmock.h>
#include <sys/stat.h>

#include "jit/cache/disk_store.hpp"
#include "jit/cache/entry.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "tests/support/system.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

Key key_of(const std::string& source, const std::string& arch, std::string_view nvrtc) {
  return kernel_key(generated_compilation(source, arch), nvrtc);
}
Key key_number(int number) { return key_of(std::to_string(number), "sm_90", "nvrtc"); }

TEST(Key, CoversSourceArchitectureAndCompiler) {
  const Key key = key_of("source", "sm_90", "13.0 abc");
  EXPECT_EQ(key, key_of("source", "sm_90", "13.0 abc"));
  EXPECT_NE(key, key_of("source ", "sm_90", "13.0 abc"));
  EXPECT_NE(key, key_of("source", "sm_90a", "13.0 abc"));
  EXPECT_NE(key, key_of("source", "sm_90", "13.0 abd"));
  EXPECT_NE(key, key_of("source1", "sm_90", "3.0 abc"));
}

TEST(Entry, AnyFlipCutOrSwapIsNoticed) {
  const std::string entry = encode_entry(key_number(1), "payload");
  EXPECT_EQ(decode_entry(key_number(1), entry), "payload");
  EXPECT_EQ(decode_entry(key_number(2), entry), std::nullopt);
  for (std::size_t i = 0; i < entry.size(); ++i) {
    std::string flipped = entry;
    flipped[i] ^= 1;
    EXPECT_EQ(decode_entry(key_number(1), flipped), std::nullopt) << i;
    EXPECT_EQ(decode_entry(key_number(1), entry.substr(0, i)), std::nullopt) << i;
  }
}

TEST(Entry, ASignedOneNeedsItsSecretAndItsKey) {
  const std::string entry = encode_signed_entry(key_number(1), "payload", "secret");
  EXPECT_EQ(decode_signed_entry(key_number(1), entry, "secret"), "payload");
  EXPECT_EQ(decode_signed_entry(key_number(1), entry, "secreu"), std::nullopt);
  EXPECT_EQ(decode_signed_entry(key_number(2), entry, "secret"), std::nullopt);
  for (std::size_t i = 0; i < entry.size(); ++i) {
    std::string flipped = entry;
    flipped[i] ^= 1;
    EXPECT_EQ(decode_signed_entry(key_number(1), flipped, "secret"), std::nullopt) << i;
    EXPECT_EQ(decode_signed_entry(key_number(1), entry.substr(0, i), "secret"), std::nullopt) << i;
  }
}

TEST(DiskStore, StaysWithinItsLimitAndKeepsWhatIsUsed) {
  const test::TemporaryDirectory directory;
  DiskStore store(directory.path(), EntryKind::kKernel, 256 * kKiB);
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(store.write(key_number(i), std::string(8000, 'x')));
    // File times are coarse, so the order of use is spelled out.
    const std::string name = key_number(i).text();
    fs::last_write_time(directory / "kernels/" + name.substr(0, 2) + "/" + name,
                        fs::file_time_type::clock::now() - std::chrono::minutes(200 - i));
    ASSERT_TRUE(store.read(key_number(0)));
    store.trim();
    std::uintmax_t bytes = 0;
    for (const auto& file : fs::recursive_directory_iterator(directory.path()))
      bytes += file.is_regular_file() ? file.file_size() : 0;
    ASSERT_LE(bytes, 256 * kKiB);
  }
  EXPECT_TRUE(store.read(key_number(99)));
  EXPECT_FALSE(store.read(key_number(1)));
}

TEST(DiskStore, AClaimExcludesOnlyItsKeyAndOnlyWhileHeld) {
  const test::TemporaryDirectory directory;
  DiskStore first(directory.path(), EntryKind::kKernel, kMiB);
  DiskStore second(directory.path(), EntryKind::kKernel, kMiB);
  std::optional<Descriptor> held = first.try_claim(key_number(1));
  ASSERT_TRUE(held);
  EXPECT_FALSE(second.try_claim(key_number(1)));
  EXPECT_TRUE(second.try_claim(key_number(2)));
  held.reset();
  EXPECT_TRUE(second.try_claim(key_number(1)));
}

TEST(DiskStore, ADirectoryThatOthersCanWriteIsNotTrusted) {
  const test::TemporaryDirectory directory;
  EXPECT_EQ(prepare_cache_directory(directory / "a/b"), "");
  chmod((directory / "a/b").c_str(), 0777);
  EXPECT_THAT(prepare_cache_directory(directory / "a/b"), testing::HasSubstr("chmod go-w"));
}

TEST(DiskStore, NeverRemovesAFileThatItDidNotMake) {
  const test::TemporaryDirectory directory;
  fs::create_directories(directory / "kernels/ab");
  test::write_file(directory / "kernels/ab/gemm.cu", std::string(100'000, 'x'));
  DiskStore store(directory.path(), EntryKind::kKernel, 0);
  ASSERT_TRUE(store.write(key_number(1), "cubin"));
  store.trim();
  EXPECT_FALSE(store.read(key_number(1)));
  EXPECT_TRUE(fs::exists(directory / "kernels/ab/gemm.cu"));
}

}  // namespace
}  // namespace permuted

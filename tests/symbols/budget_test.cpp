#include "fixture.h"
#include "symbols/file_cache.h"

namespace bpfsamp::test {
namespace {

struct MegabyteOfNames : symbols::FileNames {
  void refresh(const CodeFile& /*file*/) override {}
  std::string function(const CodeFile& /*file*/, uint64_t /*offset*/) override { return {}; }
  [[nodiscard]] size_t memory() const override { return kMiB; }
};

TEST(FileCache, FilesInUseAreNotReadOverAndOverAndGoOnceIdle) {
  uint64_t now = 0;
  int readings = 0;
  symbols::FileCache cache(4 * kMiB, [&] { return now; });
  const auto use = [&](uint32_t id) {
    const size_t room = cache
                            .begin_use(id,
                                       [&] {
                                         ++readings;
                                         return std::make_unique<MegabyteOfNames>();
                                       })
                            .room;
    cache.end_use(id);
    return room;
  };
  for (uint32_t i = 0; i < 1000; ++i) use(i % 10);
  EXPECT_LE(readings, 20);
  EXPECT_EQ(use(0), 0U);
  now += 600'000'000'000;
  use(0);
  EXPECT_LE(cache.memory(), 4 * kMiB);
  EXPECT_GT(use(0), 4 * kMiB);
}

TEST_F(Names, HundredsOfFilesStayWithinTheBudgetAndKeepTheirLines) {
  Symbolizer small(Detail::kCheap, kMiB / 2);
  const uint64_t offset = hot_code().offset;
  const size_t descriptors = list_directory("/proc/self/fd").size();
  {
    std::vector<CodeFile> files;
    for (int i = 0; i < 300; ++i) {
      files.push_back(code_file(program("linked")));
      ASSERT_THAT(describe(small.locate(files.back(), offset)), StartsWith("hot_a hot.c:"));
      ASSERT_LE(small.memory(), kMiB / 2);
    }
    EXPECT_THAT(describe(small.locate(files.front(), offset)), StartsWith("hot_a hot.c:"));
    for (const CodeFile& file : files) small.forget(file.id);
  }
  EXPECT_EQ(small.memory(), 0U);
  EXPECT_EQ(list_directory("/proc/self/fd").size(), descriptors);
}

}  // namespace
}  // namespace bpfsamp::test

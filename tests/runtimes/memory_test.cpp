// A profiled program's memory may hold anything.
#include <random>

#include <gmock/gmock.h>

#include "runtimes/any_memory.h"

namespace bpfsamp::test {
namespace {

TEST(AnyMemory, GivesBoundedNamesOrNone) {
  std::mt19937 random(1);
  size_t named = 0;
  for (int round = 0; round < 300; ++round) {
    // Mostly zeros and small numbers, which pass for offsets, types and pointers to one another.
    std::string bytes(1024 + (random() % 4), '\0');
    const unsigned sparseness = 1 + (random() % 12);
    const unsigned variety = 2 << (random() % 8);
    for (char& byte : bytes)
      byte = static_cast<char>(random() % sparseness == 0 ? random() % variety : 0);
    const FoundInMemory found = read_any_memory(bytes);
    ASSERT_TRUE(found.is_bounded()) << round;
    named += found.named;
  }
  EXPECT_GT(named, 100) << "the readers were hardly entered";
}

TEST(AnyMemory, EndsOnceTooMuchHasBeenRead) {
  constexpr size_t kStep = 1 << 20;
  runtimes::Memory memory({}, [](uint64_t, size_t size) { return std::string(size, 'x'); });
  EXPECT_EQ(memory.text(0).size(), runtimes::kMaxNameCharacters);
  size_t read = 0;
  while (read <= runtimes::Memory::kMaxBytesRead && !memory.bytes(read, kStep).empty())
    read += kStep;
  EXPECT_EQ(read, runtimes::Memory::kMaxBytesRead - kStep);
}

TEST(AnyMemory, CharactersOfEveryWidthBecomeUtf8) {
  using namespace std::string_literals;
  EXPECT_EQ(runtimes::from_characters("gr\xf6\xdf", 1), "größ");
  EXPECT_EQ(runtimes::from_characters("\xfd\x51\x3d\xd8\x00\xde"s, 2), "函😀");
  EXPECT_EQ(runtimes::from_characters("\x3d\xd8x\0"s, 2), "\ufffdx") << "half a pair";
  EXPECT_EQ(runtimes::from_characters("\x00\xf6\x01\0\0\0\x11\0"s, 4), "😀\ufffd");
}

}  // namespace
}  // namespace bpfsamp::test

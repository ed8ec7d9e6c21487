#include "helper/encoding.h"

#include <random>

#include <gtest/gtest.h>

namespace bpfsamp::helper {
namespace {

FinishWalk random_walk(std::mt19937_64& random) {
  FinishWalk walk{random(), random(), random(), random(), random()};
  walk.registers.resize(random() % 5, random());
  for (uint64_t i = random() % 4; i > 0; --i)
    walk.stack.push_back({random(), std::string(random() % 9, static_cast<char>(random()))});
  return walk;
}

TEST(Encoding, GivesBackWhatWentIn) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    const FinishWalk sent = random_walk(random);
    const auto got = std::get<FinishWalk>(decode<Request>(encode(Request(sent))).value());
    ASSERT_EQ(std::tie(got.epoch, got.pc, got.sp, got.fp, got.max_frames, got.registers),
              std::tie(sent.epoch, sent.pc, sent.sp, sent.fp, sent.max_frames, sent.registers));
    ASSERT_TRUE(std::ranges::equal(got.stack, sent.stack,
                                   [](const runtimes::Piece& a, const runtimes::Piece& b) {
                                     return a.address == b.address && a.bytes == b.bytes;
                                   }));
  }
}

TEST(Encoding, RefusesWhatIsCutOrGoesOn) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 100; ++round) {
    const std::string bytes = encode(Request(random_walk(random)));
    for (size_t size = 0; size < bytes.size(); ++size)
      ASSERT_FALSE(decode<Request>(bytes.substr(0, size)));
    ASSERT_FALSE(decode<Request>(bytes + '\0'));
  }
}

// A count of billions must not be believed either.
TEST(Encoding, DamagedBytesNeverGiveMoreThanTheyHold) {
  std::mt19937_64 random(3);
  const std::string clean =
      encode(NamesAndWarnings{{{"", "main", "a.c"}, {{1, 2, 3}}, {1}}, {"careful"}});
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = clean;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (const auto value = decode<NamesAndWarnings>(bytes)) {
      ASSERT_EQ(encode(*value), bytes);
      ++accepted;
    }
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, 5000);
}

}  // namespace
}  // namespace bpfsamp::helper

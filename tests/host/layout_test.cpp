#include "host/layout.h"

#include <array>
#include <random>

#include <gtest/gtest.h>

namespace bpfsamp::host {
namespace {

std::shared_ptr<Source> source(uint64_t start, uint64_t end, uint64_t time) {
  return std::make_shared<Source>(Mapping{
      .start = start, .end = end, .inode = time, .time_ns = time, .name = std::to_string(time)});
}

std::string name_of(const Piece* piece) {
  return piece != nullptr ? piece->source->mapping.name : "";
}

TEST(Layout, AgreesWithAModelOfEveryAddressAtEveryTime) {
  constexpr uint64_t kAddresses = 64;
  std::mt19937_64 random(1);
  size_t bytes = 0;
  Layout layout(bytes);
  std::vector<std::array<std::string, kAddresses>> models(1);
  for (uint64_t time = 1; time <= 300; ++time) {
    const uint64_t start = random() % kAddresses;
    const uint64_t end = std::min(kAddresses, start + 1 + (random() % 12));
    layout.insert(source(start, end, time));
    models.push_back(models.back());
    std::fill(&models.back()[start], models.back().data() + end, std::to_string(time));

    const uint64_t earlier = random() % time;
    for (uint64_t address = 0; address < kAddresses; ++address) {
      ASSERT_EQ(name_of(layout.find(address, time)), models.back()[address]);
      ASSERT_EQ(name_of(layout.find(address, earlier)), models[earlier][address]);
    }
  }
}

TEST(Layout, AChangeCostsTheSameHoweverManyRangesThereAre) {
  size_t bytes = 0;
  const auto growth = [&bytes](uint64_t ranges) {
    Layout layout(bytes);
    for (uint64_t i = 1; i <= ranges; ++i) layout.insert(source(i * 10, (i * 10) + 5, 1));
    const size_t before = bytes;
    for (uint64_t time = 1000; time < 1100; ++time) layout.insert(source(0, 5, time));
    return bytes - before;
  };
  EXPECT_EQ(growth(5000), growth(1));
  EXPECT_EQ(bytes, 0U);
}

TEST(Layout, DoesNotAnswerForATimeThatItHasForgotten) {
  size_t bytes = 0;
  Layout layout(bytes);
  layout.insert(source(0, 5, 10));
  const size_t with_one = bytes;
  layout.insert(source(0, 5, 20));
  layout.forget_before(30);
  EXPECT_EQ(layout.find(0, 15), nullptr);
  EXPECT_EQ(name_of(layout.find(0, 30)), "20");
  EXPECT_EQ(bytes, with_one);
}

}  // namespace
}  // namespace bpfsamp::host

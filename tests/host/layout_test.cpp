#include "host/layout.h"

#include <array>
#include <random>

#include <gtest/gtest.h>

namespace bpfsamp::host {
namespace {

TEST(Layout, AgreesWithAModelOfEveryAddressAtEveryTime) {
  constexpr uint64_t kAddresses = 64;
  std::mt19937_64 random(1);
  Layout layout;
  DataHistory history;
  std::vector<std::array<std::string, kAddresses>> models(1);
  for (uint64_t time = 1; time <= 300; ++time) {
    const uint64_t start = random() % kAddresses;
    const uint64_t end = std::min(kAddresses, start + 1 + (random() % 12));
    const Piece piece =
        whole_piece({.start = start, .end = end, .time_ns = time, .name = std::to_string(time)});
    layout.insert(piece);
    history.insert(piece);
    models.push_back(models.back());
    std::fill(&models.back()[start], models.back().data() + end, std::to_string(time));

    const uint64_t earlier = random() % time;
    for (uint64_t address = 0; address < kAddresses; ++address) {
      const Piece* now = layout.find(address);
      ASSERT_EQ(now != nullptr ? now->source->mapping.name : "", models.back()[address]);
      if (models[earlier][address].empty()) continue;
      ASSERT_EQ(history.find(address, earlier)->source->mapping.name, models[earlier][address]);
    }
  }
}

}  // namespace
}  // namespace bpfsamp::host

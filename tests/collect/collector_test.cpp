// The collecting stage on records and counts as the kernel leaves them, with a clock of its own.
#include "collect/collector.h"

#include <map>
#include <random>

#include <gmock/gmock.h>

#include "bpfsamp/code_address.h"
#include "support/results.h"

namespace bpfsamp::collect {
namespace {

using profile::RawFrame;
using profile::RawProfile;
using testing::ElementsAre;
using testing::IsEmpty;
using Samples = std::map<uint64_t, uint64_t>;

constexpr uint64_t kSecondNs = 1'000'000'000;
constexpr uint64_t kPeriod = 10;
constexpr uint64_t kOther = UINT64_MAX;
constexpr uint32_t kFileId = 7;

class Collecting : public testing::Test {
 protected:
  Collecting() { collector_.add_table(0, {0, &counts_, slots_, {}, change_marks_}); }

  // The first sample of a key, which takes a slot over.
  std::optional<Ticket> announce(uint32_t index, uint64_t key,
                                 const std::vector<uint64_t>& stack = {}, uint8_t flags = 0,
                                 bool has_room = true) {
    std::vector<uint64_t> words(sizeof(record) / 8);
    words.insert(words.end(), key_words_, key);
    words.insert(words.end(), stack.begin(), stack.end());
    const record head{.slot = index,
                      .before = slots_.at(index).tally,
                      .hash = 1,
                      .time = now_,
                      .period = kPeriod,
                      .user_frames = static_cast<uint16_t>(stack.size()),
                      .flags = flags};
    std::memcpy(words.data(), &head, sizeof head);
    slots_[index].hash = head.hash;
    count(index, 1);
    return collector_.post({collector_.format(), std::as_bytes(std::span(words))}, has_room);
  }
  void count(uint32_t index, uint32_t samples) {
    counts_.seen += samples;
    slots_[index].begun += samples;
    slots_[index].tally.samples += samples;
    slots_[index].tally.total += samples * kPeriod;
    change_marks_[index] = 1;
  }
  RawProfile close(bool is_last = false) {
    collector_.observe();
    return *collector_.close_window(is_last ? std::optional(now_) : std::nullopt).whole;
  }
  RawProfile totals() {
    collector_.observe();
    return *collector_.close_window(std::nullopt, {.whole = false, .totals = true}).totals;
  }
  static Samples samples_by_key(const RawProfile& raw) {
    Samples samples;
    const profile::RawEvent& event = raw.events.at(0);
    for (size_t row = 0; row < event.rows.size(); ++row) {
      EXPECT_EQ(event.values[profile::RawEvent::kWeight][row], event.samples(row) * kPeriod);
      if (event.samples(row) != 0)
        samples[event.key(row).is_other ? kOther : event.key(row).words[0]] += event.samples(row);
    }
    return samples;
  }

  uint64_t now_ = 100 * kSecondNs;
  scratch_counts counts_{};
  std::vector<slot> slots_ = std::vector<slot>(8);
  std::vector<uint8_t> change_marks_ = std::vector<uint8_t>(8);
  binary::CodeFilePtr file_ = std::make_shared<binary::CodeFile>(binary::CodeFile{.id = kFileId});
  const query::Plan plan_ = test::must(query::compile({.by = {"cpu,stack"}}));
  const size_t key_words_ = plan_.key_words;
  Collector collector_{
      {.plan = plan_,
       .format = {key_words_, key_words_, MAX_KERNEL_FRAMES, {false}},
       .max_keys = 1000,
       .find_file = [this](uint32_t id) { return id == kFileId ? file_ : nullptr; },
       .clock = [this] { return now_; }}};
};

TEST_F(Collecting, AWindowHasTypedFramesWithTheirAddressesAndItsSliceOfTime) {
  announce(0, 5, {code_in_file(kFileId, 0x123), code_in_file(kFileId + 1, 0x456)});
  count(0, 2);
  now_ += kSecondNs;
  const RawProfile raw = close();
  EXPECT_EQ(raw.slice.start_ns, 100 * kSecondNs);
  EXPECT_EQ(raw.slice.end_ns, 101 * kSecondNs);
  EXPECT_EQ(samples_by_key(raw), (Samples{{5, 3}}));
  const auto stack = raw.events[0].key(0).stack;
  ASSERT_EQ(stack.size(), 2U);
  EXPECT_EQ(raw.frames[stack[0]].kind, RawFrame::Kind::kNative);
  EXPECT_EQ(raw.frames[stack[0]].address, 0x123U);
  EXPECT_EQ(raw.frames[stack[1]].kind, RawFrame::Kind::kUnknown);
  EXPECT_THAT(raw.files, ElementsAre(file_));

  now_ += kSecondNs;
  EXPECT_EQ(close().slice.start_ns, 101 * kSecondNs);
}

TEST_F(Collecting, AKeyKeepsItsFileAfterTheHostHasForgottenIt) {
  announce(0, 5, {code_in_file(kFileId, 0x123)});
  std::ignore = close();
  const std::weak_ptr<const binary::CodeFile> file = std::exchange(file_, nullptr);
  count(0, 1);
  EXPECT_THAT(close(true).files, ElementsAre(testing::NotNull()));
  EXPECT_TRUE(file.expired());
}

// All keys have the same hash in their records, too.
TEST_F(Collecting, AgreesWithAModelWhileSlotsChangeHandsAndAnswersComeLate) {
  std::mt19937 random(1);
  Samples expected;
  Samples found;
  uint64_t seen = 0;
  std::map<uint32_t, uint64_t> owners;
  std::vector<std::pair<Ticket, uint64_t>> waiting;
  const auto settle_all = [&] {
    for (const auto& [ticket, key] : std::exchange(waiting, {}))
      collector_.settle(0, ticket, {.words = std::vector(key_words_, key)});
  };
  const auto add_window = [&](bool is_last) {
    const RawProfile raw = close(is_last);
    for (const auto& [key, samples] : samples_by_key(raw)) found[key] += samples;
    EXPECT_EQ(raw.events[0].accounting.seen, raw.events[0].accounting.counted);
    seen += raw.events[0].accounting.seen;
  };
  for (int step = 0; step < 5000; ++step) {
    const uint32_t index = random() % slots_.size();
    if (random() % 4 == 0 || slots_[index].hash == 0) {
      const uint64_t key = owners[index] = random() % 30;
      if (const auto ticket = announce(index, key, {}, random() % 3 == 0 ? RECORD_UNDECIDED : 0))
        waiting.emplace_back(*ticket, key);
    } else {
      count(index, 1);
    }
    ++expected[owners[index]];
    now_ += random() % (kSecondNs / 2);
    if (random() % 20 == 0) settle_all();
    if (random() % 30 == 0) add_window(false);
  }
  settle_all();
  add_window(true);
  EXPECT_EQ(found, expected);
  EXPECT_EQ(seen, 5000U);
}

TEST_F(Collecting, ASlotThatIsBeingChangedWaitsForTheNextWindow) {
  announce(0, 5);
  ++slots_[0].begun;
  slots_[0].tally.total += kPeriod;
  EXPECT_THAT(samples_by_key(close()), IsEmpty());
  ++slots_[0].tally.samples;
  change_marks_[0] = 1;
  ++counts_.seen;
  EXPECT_EQ(samples_by_key(close()), (Samples{{5, 2}}));
}

TEST_F(Collecting, AnIdleKeyLeavesItsSlotButALateSampleStillCounts) {
  announce(0, 5);
  count(0, 1);
  std::ignore = close();
  now_ += 24 * kSecondNs;
  std::ignore = close();
  EXPECT_NE(slots_[0].hash, 0U);
  now_ += 2 * kSecondNs;
  std::ignore = close();
  EXPECT_EQ(slots_[0].hash, 0U);
  count(0, 1);
  EXPECT_EQ(samples_by_key(close()), (Samples{{5, 1}}));
  now_ += 6 * kSecondNs;
  std::ignore = close();
  EXPECT_THAT(close().events[0].rows, IsEmpty());
}

TEST_F(Collecting, CountingTooMuchBreaksTheSum) {
  announce(0, 5);
  count(0, 3);
  --counts_.seen;
  const profile::Accounting samples = close(true).events[0].accounting;
  EXPECT_EQ(samples.seen, 3U);
  EXPECT_EQ(samples.counted, 4U);
}

TEST_F(Collecting, TotalsHaveEachSampleOnceWithoutItsStackAndTheWindowHasItToo) {
  announce(0, 5, {code_in_file(kFileId, 0x123)});
  announce(1, 5, {code_in_file(kFileId, 0x456)});
  const RawProfile first = totals();
  EXPECT_EQ(samples_by_key(first), (Samples{{5, 2}}));
  EXPECT_EQ(first.events[0].rows.size(), 1U);
  EXPECT_THAT(first.events[0].stacks, IsEmpty());
  count(1, 3);
  announce(2, 6);
  const RawProfile second = totals();
  EXPECT_EQ(samples_by_key(second), (Samples{{5, 3}, {6, 1}}));
  EXPECT_EQ(second.events[0].accounting.seen, 4U);
  const RawProfile whole = close();
  EXPECT_EQ(samples_by_key(whole), (Samples{{5, 5}, {6, 1}}));
  EXPECT_EQ(whole.events[0].accounting.seen, 6U);
  count(0, 1);
  EXPECT_EQ(samples_by_key(totals()), (Samples{{5, 1}}));
}

TEST_F(Collecting, TotalsRepeatNoSampleWhenLightKeysAreFolded) {
  constexpr uint64_t kKeys = 400'000;
  uint64_t sum = 0;
  for (uint64_t key = 1; key <= kKeys; ++key) {
    announce(0, key);
    if (key % (kKeys / 4) != 0) continue;
    for (const auto& [its_key, samples] : samples_by_key(totals())) sum += samples;
    EXPECT_EQ(sum, key);
  }
  EXPECT_GT(samples_by_key(close()).at(kOther), 0U);
}

TEST_F(Collecting, ASlotThatIsObservedBeforeItsRecordArrivesKeepsItsSamples) {
  const tally before = slots_[0].tally;
  count(0, 3);
  std::ignore = close();
  const record head{.before = before, .hash = 1};
  std::vector<uint64_t> words((sizeof head / 8) + key_words_, 5);
  std::memcpy(words.data(), &head, sizeof head);
  std::ignore = collector_.post({collector_.format(), std::as_bytes(std::span(words))});
  EXPECT_EQ(samples_by_key(close(true)), (Samples{{5, 3}}));
}

TEST_F(Collecting, CountingTooLittleIsALoss) {
  announce(0, 5);
  counts_.seen += 2;
  const profile::Accounting samples = close(true).events[0].accounting;
  EXPECT_EQ(samples.seen, 3U);
  EXPECT_EQ(samples.lost, (profile::Reasons{{"unexplained", 2}}));
}

TEST_F(Collecting, ARecordThatFindsNoRoomIsLostAndItsKeyAsksAgain) {
  EXPECT_EQ(announce(0, 5, {}, RECORD_UNDECIDED, false), std::nullopt);
  EXPECT_EQ(slots_[0].hash, 0U);
  EXPECT_EQ(close().events[0].accounting.lost, (profile::Reasons{{"backlog_full", 1}}));
}

TEST_F(Collecting, AWindowThatNobodyEndsStaysBoundedAndKeepsTheHeavyKeys) {
  constexpr uint64_t kKeys = 1'000'000;
  announce(1, kKeys);
  count(1, 99);
  announce(1, kKeys + 1);
  for (uint64_t key = 0; key < kKeys; ++key) announce(0, key);
  EXPECT_TRUE(collector_.has_pile());
  const RawProfile raw = close(true);
  EXPECT_LT(raw.events[0].rows.size(), kKeys / 3);
  EXPECT_EQ(samples_by_key(raw).at(kKeys), 100U);
  EXPECT_EQ(raw.events[0].accounting.seen, kKeys + 101);
  uint64_t sum = 0;
  for (const auto& [key, samples] : samples_by_key(raw)) sum += samples;
  EXPECT_EQ(sum, kKeys + 101);
}

}  // namespace
}  // namespace bpfsamp::collect

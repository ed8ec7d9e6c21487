#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <random>
#include <ranges>
#include <thread>

#include <gmock/gmock.h>

#include "base/files.h"
#include "report/inputs.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/stores.h"

namespace bpfsamp::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class StoreWriter : public testing::Test {
 protected:
  // Each has one sample, in a function that is named after its number.
  static profile::Profile window(uint64_t number, uint64_t start_ns, uint64_t duration_ns) {
    return known_window(start_ns, duration_ns, {{{"web"}, "main;" + std::to_string(number)}});
  }
  void write(uint64_t count, uint64_t duration_ns, store::Limits limits = kNoLimits) {
    for (; count > 0; --count, now_ns_ += duration_ns)
      store_window(writer_, window(written_++, now_ns_, duration_ns), "", limits);
  }
  [[nodiscard]] SamplesByLeaf stored() const {
    return samples_by_leaf(must(report::load_results({path_}, "")).at(0));
  }
  static SamplesByLeaf each_once(uint64_t first, uint64_t end) {
    SamplesByLeaf samples;
    for (; first < end; ++first) samples[std::to_string(first)] = 1;
    return samples;
  }

  TempDir parent_;
  const std::string path_ = parent_ / "var/store";
  store::Writer writer_{path_};
  uint64_t now_ns_ = kMidnightNs;
  uint64_t written_ = 0;
};

TEST(StoredFile, NamesAreReadBackAndNoOthersAre) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 300; ++i) {
    store::StoredFile file{.from_ns = (random() >> 22) * 1'000'000,
                           .writer = static_cast<uint32_t>(random()),
                           .form = static_cast<uint32_t>(random()),
                           .first = random() >> (2 + (i % 60))};
    file.to_ns = file.from_ns + (random() % 100'000'000 * 1'000'000);
    file.last = file.first + (random() % 1000);
    const store::StoredFile read =
        store::StoredFile::from_name(file.name()).value_or(store::StoredFile{});
    EXPECT_TRUE(read.includes(file) && file.includes(read) && read.form == file.form)
        << file.name();
    for (const std::string& other :
         {file.name() + ".bak", ' ' + file.name(), file.name().substr(1)})
      EXPECT_FALSE(store::StoredFile::from_name(other)) << other;
  }
  EXPECT_EQ(store::query_in_paths("../a b%"), "%2E%2E%2Fa%20b%25");
}

TEST_F(StoreWriter, MergesOlderFilesIntoCoarserOnesThatArePrivate) {
  write(145, kOneMinuteNs);
  std::vector<std::pair<uint64_t, uint64_t>> minutes_and_slices;
  for (const store::StoredFile& file : must(store::Listing::read({path_})).files)
    minutes_and_slices.emplace_back((file.to_ns - file.from_ns) / kOneMinuteNs,
                                    must(file.load()).slice_ns / kOneSecondNs);
  std::vector<std::pair<uint64_t, uint64_t>> expected{{60, 60}};
  expected.insert(expected.end(), 8, {10, 10});
  expected.insert(expected.end(), 5, {1, 1});
  EXPECT_EQ(minutes_and_slices, expected);
  EXPECT_EQ(list_directory(path_).size(), expected.size());
  EXPECT_EQ(stored(), each_once(0, 145));
  EXPECT_EQ(shell("find " + parent_ / "var" + " -perm /077").out, "");
}

TEST_F(StoreWriter, ReadsLongSpansFromSummariesAndDoesWithoutThem) {
  write(4 * 24, kOneHourNs);
  const store::Listing listing = must(store::Listing::read({path_}));
  // The oldest six hours, three times six, two days, three times six, and six that are too new.
  EXPECT_EQ(listing.covering(kMidnightNs, now_ns_).size(), 6U + 3 + 2 + 3 + 6);
  EXPECT_EQ(
      listing.covering(kMidnightNs + kOneDayNs, kMidnightNs + kOneDayNs + (6 * kOneHourNs)).size(),
      6U);
  EXPECT_EQ(stored(), each_once(0, 96));
  EXPECT_EQ(samples_by_leaf(must(report::load_results({path_}, "25h..90h")).at(0)),
            each_once(25, 90));
  for (const store::StoredFile& summary : listing.summaries) fs::resize_file(summary.path, 30);
  EXPECT_EQ(stored(), each_once(0, 96));
}

TEST_F(StoreWriter, DeletesByAgeAndSizeOnlyItsOwnFiles) {
  const std::string foreign = parent_.write("var/store/unsent/push", std::string(100'000, 'x'));
  const std::string notes = parent_.write("var/store/notes.pb.gz", "mine");
  write(72, kOneHourNs, {.age = std::chrono::minutes((40 * 60) - 30)});
  EXPECT_EQ(stored(), each_once(32, 72));
  settle(writer_, {now_ns_}, {.bytes = uint64_t{5} * 4096});
  EXPECT_EQ(stored(), each_once(67, 72));
  EXPECT_THAT(list_directory(path_ + "/summaries"), testing::IsEmpty());
  settle(writer_, {now_ns_}, {.bytes = 1});
  EXPECT_EQ(stored(), each_once(71, 72));
  EXPECT_TRUE(fs::exists(foreign) && fs::exists(notes));
}

TEST_F(StoreWriter, CountsEachSampleOnceAtEveryStepOfAMerge) {
  write(11, kOneMinuteNs);
  ASSERT_TRUE(must(writer_.merge_next({now_ns_ + kOneMinuteNs})));
  parent_.write("var/store/.draft", "half a file");
  ASSERT_EQ(writer_.listing().obsolete.size(), 10U);
  for (const store::StoredFile& input : writer_.listing().obsolete | std::views::take(6)) {
    EXPECT_EQ(stored(), each_once(0, 11));
    fs::remove(input.path);
  }
  writer_ = store::Writer(path_);
  write(1, kOneMinuteNs);
  EXPECT_EQ(stored(), each_once(0, 12));
  EXPECT_EQ(list_directory(path_).size(), 3U);
}

TEST_F(StoreWriter, CanBeReadAndKilledAtAnyMoment) {
  auto* const done = static_cast<std::atomic<uint64_t>*>(
      mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::mt19937 random(1);
  const auto count_stored = [&] {
    const uint64_t at_least = *done;
    const SamplesByLeaf samples = stored();
    EXPECT_GE(samples.size(), at_least);
    EXPECT_EQ(samples, each_once(0, samples.size()));
    return samples.size();
  };
  for (int round = 0; round < 15; ++round) {
    const uint64_t before = *done;
    const pid_t child = fork();
    if (child == 0) {
      for (;; ++*done) {
        store_window(writer_,
                     window(*done, kMidnightNs + (*done * 5 * kOneMinuteNs), 5 * kOneMinuteNs));
        std::this_thread::sleep_for(std::chrono::microseconds(*done % 8 == 0 ? 10'000 : 0));
      }
    }
    const bool has_written = eventually([&] { return *done > before; });
    EXPECT_NO_THROW(count_stored());
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 10'000));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    ASSERT_TRUE(has_written);
    *done = count_stored();
  }
}

TEST_F(StoreWriter, SetsADamagedFileAsideUntilItIsTooOld) {
  write(9, kOneMinuteNs);
  const std::string path = writer_.listing().files.at(4).path;
  std::string bytes = must(read_file(path));
  bytes[bytes.size() / 2] ^= 1;
  parent_.write(path.substr(parent_.path().size() + 1), bytes);
  write(4, kOneMinuteNs);
  SamplesByLeaf expected = each_once(0, 13);
  expected.erase("4");
  EXPECT_EQ(stored(), expected);
  EXPECT_EQ(must(report::load_results({path_}, "")).at(0).gaps_ns, kOneMinuteNs);
  EXPECT_EQ(writer_.files_set_aside(), 1U);
  EXPECT_EQ(must(read_file(path + ".damaged")), bytes);
  settle(writer_, {now_ns_ + (8 * kOneDayNs)}, {});
  EXPECT_THAT(list_directory(path_), testing::IsEmpty());
}

TEST_F(StoreWriter, LosesNothingWhenTheClockGoesBack) {
  write(25, kOneMinuteNs);
  now_ns_ -= 22 * kOneMinuteNs;
  write(130, kOneMinuteNs);
  EXPECT_EQ(stored(), each_once(0, 155));
}

TEST_F(StoreWriter, AgesFilesFromTheFutureWithThoseAfterThem) {
  now_ns_ += 3650 * kOneDayNs;
  write(2, kOneHourNs);
  now_ns_ = kMidnightNs;
  const store::Limits limits{.age = std::chrono::minutes(150)};
  write(3, kOneHourNs, limits);
  EXPECT_EQ(stored(), each_once(0, 5));
  EXPECT_EQ(samples_by_leaf(must(report::load_results({path_}, "-1h..")).at(0)), each_once(4, 5));
  write(1, kOneHourNs, limits);
  EXPECT_EQ(stored(), each_once(3, 6));
}

TEST_F(StoreWriter, KeepsFilesThatComeBackAfterTheirNumbersWereGivenAgain) {
  write(3, kOneHourNs);
  const std::string path = writer_.listing().files.back().path;
  fs::rename(path, parent_ / "backup");
  must(writer_.list_again());
  now_ns_ += kOneDayNs;
  write(2, kOneHourNs);
  fs::rename(parent_ / "backup", path);
  must(writer_.list_again());
  write(24, kOneHourNs);
  EXPECT_EQ(stored(), each_once(0, 29));
}

TEST_F(StoreWriter, HasItsFolderAloneAndMakesItAgain) {
  write(1, kOneMinuteNs);
  EXPECT_THAT(error_of(store::Writer(path_ + "/.").open()), HasSubstr("another bpfsamp serve"));
  fs::remove_all(path_);
  write(2, kOneMinuteNs);
  EXPECT_EQ(stored(), each_once(1, 3));
}

TEST_F(StoreWriter, FollowsNoLinkOutOfItsFolder) {
  must(writer_.open());
  const TempDir elsewhere;
  fs::create_directory_symlink(elsewhere.path(), path_ + "/query-cpu");
  EXPECT_THAT(
      error_of(writer_.append(store::StoredFile::encode(window(0, now_ns_, kOneMinuteNs), "cpu"))),
      HasSubstr("query-cpu"));
  EXPECT_THAT(list_directory(elsewhere.path()), testing::IsEmpty());
}

}  // namespace
}  // namespace bpfsamp::test

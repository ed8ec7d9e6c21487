#include "runtimes/jit_dump.h"

#include <sys/mman.h>

#include <random>

#include "fixture.h"
#include "jit_records.h"

namespace bpfsamp::test {
namespace {

class JitDumps : public testing::Test {
 protected:
  void append(const std::string& bytes) {
    ASSERT_TRUE(write_all(file.get(), bytes, "the dump").has_value());
    dump.refresh();
  }
  [[nodiscard]] std::string at(uint64_t address, uint64_t time = runtimes::JitDump::kLatest) const {
    return describe({{dump.find(address, time)}});
  }

  Fd file{memfd_create("dump", MFD_CLOEXEC)};
  runtimes::JitDump dump{Fd(dup(file.get()))};
};

TEST_F(JitDumps, NameWhatWasThereAtTheTime) {
  append(jit::header() + jit::load(100, 0x1000, 0x40, 1, "first") +
         jit::move(200, 0x1000, 0x2000, 0x40, 1) + jit::load(300, 0x1010, 0x400, 2, "second@x") +
         jit::record(3, 400, "") + jit::load(500, 0x5000, 1, 3, "_ZN4shop5totalEv"));
  EXPECT_EQ(at(0x1020, 50), "first");
  EXPECT_EQ(at(0x1020, 299), "first");
  EXPECT_EQ(at(0x1020, 300), "second@x");
  EXPECT_EQ(at(0x203f, 250), "first");
  EXPECT_EQ(at(0x2040, 250), "");
  EXPECT_EQ(at(0x5000), "shop::total");
  EXPECT_FALSE(dump.is_corrupt());
}

TEST_F(JitDumps, HaveLinesThatMoveWithTheirCode) {
  append(jit::header() + jit::lines(0x1000, {{0x1004, 7, "a.js"}, {0x1010, 9, "\xff"}}) +
         jit::load(1, 0x1000, 0x40, 1, "f") + jit::move(2, 0x1000, 0x2000, 0x40, 1) +
         jit::load(3, 0x1000, 0x40, 2, "g"));
  EXPECT_EQ(at(0x1003, 1), "f");
  EXPECT_EQ(at(0x100f, 1), "f a.js:7");
  EXPECT_EQ(at(0x2010), "f a.js:9");
  EXPECT_EQ(at(0x1010), "g");
}

TEST_F(JitDumps, OfV8HaveShiftedLinesAndMayHaveSpoiltPaths) {
  const std::string spoilt("\x1f\0\0\0\xfbp.js", 9);
  append(jit::header(0, 0xdeadbeef) +
         jit::lines(0x1000, {{0x1040, 2, spoilt},
                             {0x1048, 3, "/lib/b.js"},
                             {0x1050, 4, spoilt + "x"},
                             {0x1058, 5, spoilt}}) +
         jit::load(1, 0x1000, 0x20, 1, "JS:*f /x/app.js:1:9"));
  const auto place = [&](uint64_t address) {
    const binary::SourceFrame frame = dump.find(address, 1);
    return fmt::format("{}:{}", frame.source, frame.line);
  };
  EXPECT_EQ(place(0x1000), "/x/app.js:2");
  EXPECT_EQ(place(0x1008), "/lib/b.js:3");
  EXPECT_EQ(place(0x1010), ":0");
  EXPECT_EQ(place(0x1018), "/x/app.js:5");
}

TEST_F(JitDumps, OfAnotherClockGoByTheirOrder) {
  append(jit::header(1) + jit::load(900, 0x1000, 8, 1, "old") +
         jit::load(800, 0x1000, 8, 2, "new"));
  EXPECT_EQ(at(0x1000, 1), "new");
}

TEST_F(JitDumps, KeepWhatPrecedesGarbageAndMayBeWrittenAnew) {
  append(jit::header() + jit::load(1, 0x1000, 8, 1, "kept") + std::string(100, '\0'));
  EXPECT_EQ(at(0x1000), "kept");
  EXPECT_TRUE(dump.is_corrupt());
  ASSERT_EQ(ftruncate(file.get(), 0), 0);
  lseek(file.get(), 0, SEEK_SET);
  append(jit::header(0, 1) + jit::load(1, 0x2000, 8, 1, "anew"));
  EXPECT_EQ(at(0x1000), "");
  EXPECT_EQ(at(0x2000), "anew");
  EXPECT_FALSE(dump.is_corrupt());
}

TEST_F(JitDumps, DropTheOlderEntriesOfAFlood) {
  std::string bytes = jit::header();
  for (uint64_t i = 1; i <= 520'000; ++i) bytes += jit::load(i, i * 32, 32, i, "f");
  append(bytes);
  EXPECT_TRUE(dump.hit_limit());
  EXPECT_EQ(at(32), "");
  EXPECT_EQ(at(uint64_t{520'000} * 32), "f");
  EXPECT_LT(dump.memory(), 64 * kMiB);
}

// Against a list that is searched whole. The file grows by pieces that end anywhere.
TEST(JitDump, AgreesWithAPlainListOfRandomCode) {
  struct Placed {
    uint64_t time, start, size, index;
  };
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<Placed> all;
    std::string bytes = jit::header();
    for (uint64_t i = 0; i < 200; ++i) {
      // Threads write their records a little out of order.
      Placed code{1 + (i * 10) + (random() % 30), random() % 8192,
                  1 + (random() % (2U << (random() % 11))), i};
      if (i > 0 && random() % 4 == 0) {
        const Placed& moved = all[random() % i];
        code = {code.time, code.start, moved.size, moved.index};
        bytes += jit::move(code.time, moved.start, code.start, code.size, code.index);
      } else {
        bytes += jit::load(code.time, code.start, code.size, i, std::to_string(i));
      }
      all.push_back(code);
    }
    const Fd file(memfd_create("dump", MFD_CLOEXEC));
    runtimes::JitDump dump{Fd(dup(file.get()))};
    for (size_t done = 0, size = 0; done < bytes.size(); done += size) {
      size = 1 + (random() % 300);
      ASSERT_TRUE(write_all(file.get(), bytes.substr(done, size), "the dump").has_value());
      dump.refresh();
    }
    std::ranges::stable_sort(all, {}, &Placed::time);
    for (int question = 0; question < 500; ++question) {
      const uint64_t address = random() % 10000;
      const uint64_t time = random() % 2100;
      std::string expected;
      for (const Placed& code : all) {
        if (address - code.start < code.size && (code.time <= time || expected.empty()))
          expected = std::to_string(code.index);
      }
      ASSERT_EQ(dump.find(address, time).function, expected) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace bpfsamp::test

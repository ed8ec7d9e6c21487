#include "fixture.h"

namespace bpfsamp::test {
namespace {

// For each command name, the function that has most of its samples.
std::map<std::string, std::string> hottest_by_comm(const ReportEvent& event) {
  std::map<std::string, Tally> tallies;
  for (const ReportRow& row : event.rows)
    tallies[row.key.at("comm")][row.key.at("sym")] += row.samples;
  std::map<std::string, std::string> hottest;
  for (const auto& [comm, tally] : tallies) hottest[comm] = majority(tally);
  return hottest;
}

TEST_F(Naming, AReplacedProgramKeepsItsNames) {
  copy_program("other", folder, "new");
  EXPECT_EQ(majority(sample_after(copy_program("bfd_pie", folder, "app"), "hot", "mv new app")),
            "hot_a");
}

TEST_F(Naming, ADeletedLibraryKeepsItsNames) {
  copy_program("libhot.so", folder, "libhot.so");
  EXPECT_EQ(
      majority(sample_after(copy_program("with_library", folder, "app"), "hot", "rm libhot.so")),
      "hot_a");
}

TEST_F(Naming, AProgramInAMemfd) {
  EXPECT_EQ(majority(sample_after(program("bfd_pie"), "memfd", "true")), "hot_a");
  EXPECT_EQ(majority(sample_script("sym", program("bfd_pie") + " memfd 300").by("sym")), "hot_a");
}

TEST_F(Naming, AProcessWhoseMainThreadHasExited) {
  EXPECT_EQ(majority(sample_after(program("bfd_pie"), "orphan",
                                  "until grep -q zombie /proc/$PID/status; do sleep 0.01; done")),
            "hot_a");
}

TEST_F(Naming, ProgramsThatAreRebuiltAndDeletedDuringTheRun) {
  const Tally tally =
      sample_script("sym", fmt::format("for p in {} {}; do cp $p app; ./app hot 200; rm app; done",
                                       program("bfd_pie"), program("other")))
          .by("sym");
  EXPECT_THAT(tally, Contains(Pair("hot_a", Gt(100))));
  EXPECT_THAT(tally, Contains(Pair("hot_b", Gt(100))));
}

TEST_F(Naming, OnePathIsADifferentProgramInAContainer) {
  copy_program("bfd_pie", folder, "app");
  const auto hottest = hottest_by_comm(sample_script(
      "comm,sym", fmt::format("ln -s app outside; ln -s app inside; ./outside hot 200 & unshare -m "
                              "sh -c 'mount --bind {} app; exec ./inside hot 200'; wait",
                              program("other"))));
  EXPECT_THAT(hottest, Contains(Pair("outside", "hot_a")));
  EXPECT_THAT(hottest, Contains(Pair("inside", "hot_b")));
}

TEST_F(Naming, EqualInodeNumbersOnTmpfsAndOverlayfs) {
  if (shell("grep -qw overlay /proc/filesystems").status != 0) GTEST_SKIP() << "needs overlayfs";
  const auto hottest = hottest_by_comm(sample_container(
      "comm,sym", fmt::format(R"(
    mkdir 1 2 3 top
    for d in 1 2 3; do mount -t tmpfs none $d; done
    cp {} 1/a; cp {} 2/b; cp {} 3/c
    mkdir 1/upper 1/work
    mount -t overlay none -o lowerdir=3,upperdir=1/upper,workdir=1/work top
    1/a hot 200 & 2/b hot 200 & top/c hot 200; wait)",
                              program("bfd_pie"), program("other"), program("third"))));
  EXPECT_THAT(hottest,
              testing::IsSupersetOf({Pair("a", "hot_a"), Pair("b", "hot_b"), Pair("c", "hot_c")}));
}

TEST_F(Naming, EveryLinkerLayoutGivesTheSameProfile) {
  for (const char* name : {"bfd_pie", "bfd_fixed", "lld_pie", "lld_fixed", "two_segments"}) {
    const ReportEvent event = sample_script("stack", "exec " + program(name) + " hot 100");
    EXPECT_GT(event.with_stack("*;main;hot_a;between;innermost") * 2, event.counted)
        << name << majority(event.by("stack"));
  }
}

TEST_F(Naming, ADebugFileThatOnlyTheContainerHas) {
  const std::string script =
      fmt::format("mkdir bin; mount -t tmpfs none bin; cp {} {} bin; bin/linked hot 300",
                  program("linked"), program("stripped.debug"));
  EXPECT_THAT(majority(sample_container("srcline", script).by("srcline")),
              testing::EndsWith(fmt::format("/hot.c:{}", marked_line("hot.c", "innermost"))));
}

TEST_F(Naming, AStrippedProgramHasOneRowPerFunction) {
  EXPECT_THAT(majority(sample_script("sym", program("stripped") + " hot 100").by("sym")),
              StartsWith("stripped+0x"));
}

TEST_F(Naming, ACutProgramCostsOnlyItsOwnNames) {
  output_of("truncate -s -1000 " + copy_program("bfd_pie", folder, "cut"));
  const ReportEvent event =
      sample_script("comm,sym", "./cut hot 100; " + program("other") + " hot 100");
  const auto hottest = hottest_by_comm(event);
  EXPECT_THAT(hottest, Contains(Pair("cut", StartsWith("cut+0x"))));
  EXPECT_THAT(hottest, Contains(Pair("other", "hot_b")));
  EXPECT_THAT(event.text, HasSubstr("cut short"));
}

TEST_F(Naming, PageFaultsByVariable) {
  const Tally tally = sample({"-e", "page-faults:u", "-c", "1", "--by", "data_sym", "--", "sh",
                              "-c", program("bfd_pie") + " touch 0 >/dev/null; sleep 0.1"})
                          .by("data_sym");
  EXPECT_THAT(tally, Contains(Pair("buffer_in_bss", Gt((kMiB / getpagesize()) - 2))));
}

}  // namespace
}  // namespace bpfsamp::test

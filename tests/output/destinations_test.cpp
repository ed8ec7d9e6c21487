#include "output/destinations.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include <gmock/gmock.h>

#include "base/files.h"
#include "examples.h"
#include "formats/folded.h"
#include "formats/json.h"
#include "output/output_file.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/results.h"

namespace bpfsamp::output {
namespace {

using test::must;
using testing::ElementsAre;
using testing::HasSubstr;

class Files : public testing::Test {
 protected:
  static constexpr uid_t kSomeone = 12345;

  Status write(const std::vector<std::string>& paths) {
    Destinations destinations = TRY(Destinations::open(paths, ""));
    return destinations.write(profile_);
  }
  static struct stat status_of(const std::string& path) {
    struct stat status{};
    EXPECT_EQ(lstat(path.c_str(), &status), 0);
    return status;
  }
  std::string link_to(const std::string& target) {
    EXPECT_EQ(symlink(target.c_str(), (directory_ / "link.json").c_str()), 0);
    return directory_ / "link.json";
  }
  std::string report(const std::string& rest) {
    return test::build_path("bpfsamp") + " report " +
           directory_.write("in.json", formats::to_json(profile_)) + rest;
  }
  void expect_only_the_earlier_file() {
    EXPECT_EQ(must(read_file(earlier_)), "earlier");
    EXPECT_THAT(list_directory(directory_.path()), ElementsAre("a.json"));
  }

  const test::TempDir directory_;
  const std::string earlier_ = directory_.write("a.json", "earlier");
  profile::Profile profile_ = test::full_example();
};

TEST_F(Files, ArePrivateAndChosenByExtensionInAnyCase) {
  const mode_t mask = umask(0);
  must(write({earlier_, directory_ / "b.FoLdEd"}));
  umask(mask);
  EXPECT_EQ(must(read_file(earlier_)), formats::to_json(profile_));
  EXPECT_EQ(must(read_file(directory_ / "b.FoLdEd")), formats::to_folded(profile_));
  EXPECT_EQ(status_of(earlier_).st_mode, S_IFREG | 0600);
  EXPECT_THAT(list_directory(directory_.path()), ElementsAre("a.json", "b.FoLdEd"));
}

TEST_F(Files, DoNotHideLossesOrAnEmptyResult) {
  profile_.events[1].rows.clear();
  const std::string said = test::shell(report(" -o " + directory_ / "a.folded")).err;
  EXPECT_THAT(said, HasSubstr("warning: cpu-clock: 3 samples (2.7%) lost: 3 ring full"));
  EXPECT_THAT(said, HasSubstr("warning: mem-loads: No samples"));
  EXPECT_EQ(test::shell(report("")).err, "");
}

TEST_F(Files, BelongToTheCallerOfSudo) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  ASSERT_EQ(test::shell("SUDO_UID=12345 SUDO_GID=678 " + report(" -o " + earlier_)).status, 0);
  EXPECT_EQ(status_of(earlier_).st_uid, kSomeone);
  EXPECT_EQ(status_of(earlier_).st_gid, 678U);
}

TEST_F(Files, AreCheckedBeforeAnythingIsWritten) {
  const test::TempDir other;
  other.write("folder.json/file", "");
  const std::pair<std::string, const char*> cases[] = {
      {other / "a.svg", "names no format"},
      {"/dev/stdout", "--format"},
      {other / "missing/a.json", "No such file"},
      {other / "folder.json", "Is a directory"},
      {other / std::string(300, 'x') + ".json", "too long"},
      {"/proc/a.json", "cannot write /proc/a.json"},
  };
  for (const auto& [path, cause] : cases) {
    const auto opened = Destinations::open({earlier_, path}, "");
    ASSERT_THAT(test::error_of(opened), HasSubstr(cause));
    EXPECT_EQ(opened.error().kind, Error::Kind::kMistake);
  }
  EXPECT_THAT(test::error_of(Destinations::open({earlier_}, "yaml")), HasSubstr("table, json"));
  expect_only_the_earlier_file();
}

TEST_F(Files, SurviveAKillInTheMiddleOfWriting) {
  OutputFile file = must(OutputFile::open(earlier_));
  const auto die_midway = [](formats::Sink& sink) {
    sink << std::string(kMiB, 'x');
    raise(SIGKILL);
  };
  EXPECT_EXIT((void)file.write(die_midway), testing::KilledBySignal(SIGKILL), "");
  expect_only_the_earlier_file();
}

TEST_F(Files, SurviveAFailedWrite) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tiny{100, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tiny);
  const Status status = write({earlier_});
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(test::error_of(status), HasSubstr("File too large"));
  expect_only_the_earlier_file();
}

TEST_F(Files, AreAllTriedAfterAFullDisk) {
  EXPECT_THAT(test::error_of(write({link_to("/dev/full"), earlier_})), HasSubstr("No space left"));
  EXPECT_EQ(must(read_file(earlier_)), formats::to_json(profile_));
}

TEST_F(Files, AreWrittenWhereNamelessOnesCannotBeLinked) {
  if (test::kSanitized) GTEST_SKIP() << "a sanitizer needs /proc";
  if (test::shell("unshare -m true").status != 0) GTEST_SKIP() << "needs mount namespaces";
  const test::Outcome outcome = test::shell("unshare -m sh -c 'mount -t tmpfs none /proc && " +
                                            report(" -o " + earlier_ + "'"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(must(read_file(earlier_)), formats::to_json(profile_));
  EXPECT_THAT(list_directory(directory_.path()), ElementsAre("a.json", "in.json"));
}

TEST_F(Files, ReplaceALinkAndLeaveItsTarget) {
  const std::string link = link_to(earlier_);
  must(write({link}));
  EXPECT_EQ(must(read_file(earlier_)), "earlier");
  EXPECT_EQ(status_of(link).st_mode, S_IFREG | 0600);
}

TEST_F(Files, GoThroughAPipeOnlyIfItIsTheCallers) {
  const std::string pipe = directory_ / "pipe.folded";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0666), 0);
  const Fd reader(open(pipe.c_str(), O_RDONLY | O_NONBLOCK));
  must(write({pipe}));
  EXPECT_EQ(must(read_all(reader.get(), pipe, kMiB)), formats::to_folded(profile_));

  if (chown(pipe.c_str(), kSomeone, kSomeone) != 0) GTEST_SKIP() << "the rest needs root";
  EXPECT_THAT(test::error_of(write({pipe})), HasSubstr("not a regular file"));
  const std::string link = link_to(pipe);
  ASSERT_EQ(lchown(link.c_str(), kSomeone, kSomeone), 0);
  must(write({link}));
  EXPECT_EQ(must(read_all(reader.get(), pipe, kMiB)), "");
}

TEST_F(Files, GoToStdoutThroughALink) {
  EXPECT_EQ(test::shell(report(" -o " + link_to("/dev/stdout"))).out, formats::to_json(profile_));
}

TEST_F(Files, AreWrittenThoughStdoutsReaderLeaves) {
  profile_ = test::large_profile(300);
  const test::Outcome outcome =
      test::shell("{ " + report(" --format json -o " + earlier_) + "; echo $? >&2; } | head -c 1");
  EXPECT_THAT(outcome.err, testing::MatchesRegex("bpfsamp: wrote [^\n]*\n0\n"));
  EXPECT_EQ(must(read_file(earlier_)), formats::to_json(profile_));
}

}  // namespace
}  // namespace bpfsamp::output

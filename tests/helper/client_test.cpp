#include "helper/client.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/results.h"

namespace bpfsamp::helper {
namespace {

using test::must;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

class Helper : public testing::Test {
 protected:
  // A copy of the workload that only this user may read.
  binary::CodeFilePtr program(const std::string& name) {
    const std::string path = dir_.write(name, must(read_file(workload_)));
    EXPECT_EQ(chmod(path.c_str(), 0600), 0);
    return std::make_shared<binary::CodeFile>(
        binary::CodeFile{++last_id_, {}, path, Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC))});
  }
  std::string name_of_probe(const binary::CodeFilePtr& file) {
    return client_
        .names(file, symbols::Detail::kCheap, symbols::Question::kFunction, std::span(&probe_, 1))
        .first_name(0);
  }
  [[nodiscard]] pid_t helper() const {
    return std::stoi(must(read_file(fmt::format("/proc/{0}/task/{0}/children", spawner_->pid()))));
  }
  // As if the signal came while it was reading the file.
  void interrupt(int signal, const binary::CodeFilePtr& file) {
    ASSERT_EQ(kill(helper(), signal), 0);
    ASSERT_TRUE(test::eventually([&] {
      return must(read_file(fmt::format("/proc/{}/stat", helper())))
                 .find(signal == SIGSTOP ? ") T" : ") Z") != std::string::npos;
    }));
    spawner_->reading(Role::kNames) = file ? file->id : 0;
  }

  const std::string workload_ = test::build_path("tests/run/workload");
  const uint64_t probe_ =
      std::stoull(test::shell("objdump -dF --disassemble=probe " + workload_ +
                              " | sed -n 's/.*<probe> (File Offset: \\(.*\\)):/\\1/p'")
                      .out,
                  nullptr, 16);
  test::TempDir dir_;
  uint32_t last_id_ = 0;
  std::unique_ptr<Spawner> spawner_ = must(Spawner::start());
  TimedCalls calls_;
  Warnings warnings_;
  Client client_{Role::kNames, *spawner_, calls_, warnings_, std::chrono::milliseconds(500)};
};

TEST_F(Helper, NamesAFileWithoutAnyPrivilege) {
  EXPECT_EQ(name_of_probe(program("private")), "probe");
  const std::string status = must(read_file(fmt::format("/proc/{}/status", helper())));
  EXPECT_THAT(status,
              AllOf(HasSubstr("CapPrm:\t0000000000000000"), HasSubstr("CapEff:\t0000000000000000"),
                    HasSubstr("NoNewPrivs:\t1"), testing::Not(HasSubstr("Uid:\t0\t"))));
  EXPECT_THAT(warnings_.take(), IsEmpty());
}

TEST_F(Helper, ACrashOrAHangCostsOnlyTheNamesOfThatFile) {
  const binary::CodeFilePtr good = program("good");
  for (const auto& [signal, cause] :
       {std::pair(SIGKILL, "crashed"), std::pair(SIGSTOP, "does not return")}) {
    const binary::CodeFilePtr bad = program(fmt::format("bad{}", signal));
    ASSERT_EQ(name_of_probe(bad), "probe");
    interrupt(signal, bad);
    EXPECT_THAT(name_of_probe(bad), StartsWith(fmt::format("bad{}+0x", signal)));
    EXPECT_THAT(warnings_.take(), ElementsAre(AllOf(HasSubstr(bad->path), HasSubstr(cause))));
    EXPECT_EQ(name_of_probe(good), "probe");
  }
}

TEST_F(Helper, OneThatIsKilledWhileIdleCostsNothing) {
  const binary::CodeFilePtr file = program("good");
  ASSERT_EQ(name_of_probe(file), "probe");
  interrupt(SIGKILL, nullptr);
  EXPECT_EQ(name_of_probe(file), "probe");
  EXPECT_THAT(warnings_.take(), IsEmpty());
}

}  // namespace
}  // namespace bpfsamp::helper

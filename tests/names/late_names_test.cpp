// Perf maps that are written after their code has run, or by a forked child.
#include "base/arch.h"
#include "fixture.h"
#include "sampler/sampler.h"

namespace bpfsamp::test {
namespace {

// Its arguments are steps: "run", "fork", "wait" for the file "go", or a name for its code.
constexpr const char* kGenerator = R"(
  #include <stdio.h>
  #include <string.h>
  #include <sys/mman.h>
  #include <sys/wait.h>
  #include <time.h>
  #include <unistd.h>
  int main(int count, char** steps) {
    char* code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3", 11);
    for (int i = 1; i < count; ++i) {
      char path[64];
      if (!strcmp(steps[i], "run")) {
        for (clock_t end = clock() + 300000; clock() < end;) ((void (*)(long))code)(1000000);
      } else if (!strcmp(steps[i], "fork")) {
        if (fork() != 0) return wait(0) < 0;
      } else if (!strcmp(steps[i], "wait")) {
        puts("waiting"), fflush(stdout);
        while (unlink("go") != 0) usleep(1000);
      } else {
        sprintf(path, "/tmp/perf-%d.map", getpid());
        FILE* map = fopen(path, "a");
        fprintf(map, "%lx 10 %s\n", (long)code, steps[i]);
        fclose(map);
      }
    }
  })";

class LateNames : public Naming {
 protected:
  void SetUp() override {
    if (kHostArch != Arch::kX86) GTEST_SKIP() << "the machine code is for x86-64";
    Naming::SetUp();
    output_of(
        fmt::format("gcc {} -o {}", folder.write("generator.c", kGenerator), folder / "generator"));
  }
  // With a /tmp of its own.
  [[nodiscard]] Arguments generator(const std::string& steps) const {
    return {"unshare", "-m", "sh", "-c",
            "cd " + folder.path() + "; mount -t tmpfs none /tmp; exec ./generator " + steps};
  }
  [[nodiscard]] Tally sample_steps(const std::string& steps,
                                   const std::string& filter = "1") const {
    Arguments call = {"-e", "cpu-clock:u", "--by", "sym", "--filter", filter, "--"};
    std::ranges::copy(generator(steps), std::back_inserter(call));
    return sample(call).by("sym");
  }
};

TEST_F(LateNames, ReachTheWindowsThatEndedBefore) {
  Child target(generator("wait run wait at_exit"));
  ASSERT_TRUE(eventually([&] { return target.out() == "waiting\n"; })) << target.err();
  const auto sampler = must(sampler::Sampler::start({.events = {"cpu-clock:u"},
                                                     .query = {.by = {"sym"}},
                                                     .scope = {.pids = {target.pid()}},
                                                     .names_may_wait = true}));
  folder.write("go", "");
  ASSERT_TRUE(eventually([&] { return target.out() == "waiting\nwaiting\n"; }));
  EXPECT_THAT(sampler->take().events.at(0).rows, testing::IsEmpty());
  folder.write("go", "");
  target.wait();
  sampler->stop();
  const profile::Profile last = sampler->take();
  const profile::Row& heaviest = last.events.at(0).rows.at(0);
  EXPECT_EQ(last.strings[heaviest.key[0]], "at_exit");
  EXPECT_GT(heaviest.samples, 200U);
  EXPECT_GE(last.events[0].samples.seen, heaviest.samples);
}

TEST_F(LateNames, PassAFilterFromThenOn) {
  EXPECT_GT(sample_steps("run late run", "sym == 'late'")["late"], 200U);
}

TEST_F(LateNames, OfAForkedChildAreItsOwnOrElseItsParents) {
  EXPECT_EQ(majority(sample_steps("parent fork child run")), "child");
  EXPECT_EQ(majority(sample_steps("parent fork run")), "parent");
}

}  // namespace
}  // namespace bpfsamp::test

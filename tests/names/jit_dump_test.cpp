// Generated code that changes while it is sampled.
#include "base/arch.h"
#include "fixture.h"

namespace bpfsamp::test {
namespace {

// Runs one loop at one address under a new name every 250 ms, and tells the kernel that name as its
// own. Like V8, it writes the dump only as it exits. Its arguments are the file for the code or
// "-", and "fork", "wait" or "-".
constexpr const char* kReplacer = R"(
  #include <fcntl.h>
  #include <stdint.h>
  #include <stdio.h>
  #include <string.h>
  #include <sys/mman.h>
  #include <sys/prctl.h>
  #include <sys/wait.h>
  #include <time.h>
  #include <unistd.h>
  static FILE* dump;
  static char* code;
  static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
  }
  static void load(const char name[8]) {
    uint64_t words[] = {64ull << 32, now(), 0, (uint64_t)code, (uint64_t)code, 16, name[4], 0};
    memcpy(&words[7], name, 8);
    fwrite(words, 1, sizeof words, dump);
  }
  static void run(const char* name) {
    prctl(PR_SET_NAME, name);
    for (uint64_t end = now() + 250000000; now() < end;) ((void (*)(long))code)(300000);
  }
  int main(int count, char** arguments) {
    char name[32];
    sprintf(name, "jit-%d.dump", getpid());
    dump = fopen(name, "w+");
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    uint32_t header[10] = {0x4a695444, 1, 40, 62, 0, getpid()};
    fwrite(header, 1, sizeof header, dump);
    int file = open(arguments[1], O_RDWR);
    code = mmap(0, 4096, 7, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    memcpy(code, "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3", 11);
    if (!strcmp(arguments[2], "wait")) {
      puts("waiting"), fflush(stdout);
      while (access("go", F_OK) != 0) usleep(1000);
    }
    for (int i = 0; i < 4; ++i) {
      sprintf(name, "code%d", i);
      load(name);
      if (i == 0 && !strcmp(arguments[2], "fork") && fork() == 0) usleep(300000), run(name), _exit(0);
      run(name);
    }
    wait(0);
  })";

class ChangingCode : public Naming {
 protected:
  void SetUp() override {
    if (kHostArch != Arch::kX86) GTEST_SKIP() << "the machine code is for x86-64";
    Naming::SetUp();
    output_of(fmt::format("gcc {} -o {}", folder.write("jit.c", kReplacer), folder / "jit"));
  }

  static void expect_true_names(const ReportEvent& event) {
    Tally right;
    uint64_t generated = 0;
    for (const ReportRow& row : event.rows) {
      const std::string& name = row.key.at("sym");
      if (name.starts_with("code") || name == "[jit]") generated += row.samples;
      if (name == row.key.at("comm")) right[name] += row.samples;
    }
    uint64_t sum = 0;
    for (const auto& [name, samples] : right) sum += samples;
    EXPECT_EQ(right.size(), 4U);
    // A tick is less than a tenth of the time that each name lasts.
    EXPECT_GT(sum * 10, generated * 9) << testing::PrintToString(right);
  }
};

TEST_F(ChangingCode, HasTheNameOfItsTime) {
  expect_true_names(sample_script("sym,comm", "./jit - -"));
}

// Here nothing but the clock tells the kernel's keys apart.
TEST_F(ChangingCode, UnderOneKeyIsSharedOutByTime) {
  Tally names = sample_script("sym", "./jit - -").by("sym");
  const uint64_t sum = names["code0"] + names["code1"] + names["code2"] + names["code3"];
  for (const char* name : {"code0", "code1", "code2", "code3"})
    EXPECT_GT(names[name] * 10, sum) << testing::PrintToString(names);
}

TEST_F(ChangingCode, InAnOrdinaryFileOfAContainer) {
  folder.write("cache", std::string(4096, '\0'));
  expect_true_names(sample_container("sym,comm", "./jit cache -"));
}

TEST_F(ChangingCode, KeepsItsNameInAForkedChild) {
  expect_true_names(sample_script("sym,comm", "./jit - fork"));
}

TEST_F(ChangingCode, OfAProcessThatRanBefore) {
  const Child jit({"sh", "-c", "cd " + folder.path() + "; exec ./jit - wait"});
  ASSERT_TRUE(eventually([&] { return jit.out() == "waiting\n"; }));
  expect_true_names(sample(
      {"-e", "cpu-clock:u", "--by", "sym,comm", "-p", std::to_string(jit.pid()), "--", "sh", "-c",
       fmt::format("touch {}; until grep -q ') Z' /proc/{}/stat; do sleep 0.05; done",
                   folder / "go", jit.pid())}));
}

TEST_F(Naming, JavaScriptWithItsLinesFromAJitDump) {
  if (!has_program("node")) GTEST_SKIP() << "needs node";
  folder.write("hot.js", R"(function hotLoop(n) {
      let x = 1;
      for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003;
      return x;
    }
    for (let i = 0; i < 400; i++) hotLoop(100000);)");
  Tally lines;
  for (const ReportRow& row : sample_script("sym,srcline", "node --perf-prof hot.js").rows) {
    if (row.key.at("sym").find("hotLoop") != std::string::npos)
      lines[row.key.at("srcline")] += row.samples;
  }
  EXPECT_EQ(majority(lines), folder / "hot.js:3");
}

TEST_F(Naming, CppWithItsLinesFromTheJitDumpOfLlvm) {
  if (!has_program("lli")) GTEST_SKIP() << "needs lli";
  folder.write("hot.cpp", R"(namespace shop { void total() {
      for (volatile int i = 0; i < 400000000; i = i + 1) continue;
    } }
    int main() { shop::total(); })");
  output_of("cd " + folder.path() + " && clang -g -S -emit-llvm hot.cpp");
  const ReportEvent event =
      sample_script("sym,srcline", "JITDUMPDIR=$PWD lli --jit-kind=mcjit hot.ll");
  EXPECT_EQ(majority(event.by("sym")), "shop::total");
  EXPECT_THAT(majority(event.by("srcline")), testing::EndsWith("hot.cpp:2"));
}

}  // namespace
}  // namespace bpfsamp::test

#include <bpf/bpf.h>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

TEST_F(Naming, TheVdso) {
  const ReportEvent event = sample_script("stack", program("bfd_pie") + " clock 200");
  EXPECT_GT(event.with_stack("*;main;read_clock;clock_gettime;__*_clock_gettime*") * 3,
            event.counted)
      << majority(event.by("stack"));
}

TEST_F(Naming, KernelFunctions) {
  const ReportEvent event = sample_script("stack", program("bfd_pie") + " kernel 200", "cpu-clock");
  EXPECT_GT(event.with_stack("*;main;*getppid;*_sys_getppid*"), 0U) << majority(event.by("stack"));
}

TEST_F(Naming, GeneratedCodeInAContainerWithItsOwnTmpAndPids) {
  const std::string script = fmt::format(
      "exec 3<{}; mount -t tmpfs none /tmp; /proc/self/fd/3 jit 300", program("bfd_pie"));
  EXPECT_EQ(majority(sample_container("sym", script).by("sym")), "generated loop");
}

TEST_F(Naming, JavaScript) {
  if (!has_program("node")) GTEST_SKIP() << "needs node";
  folder.write("hot.js", R"(
    function hotLoop(n) { let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003; return x; }
    for (let i = 0; i < 400; i++) hotLoop(100000);)");
  const Tally tally =
      sample_script("sym", "echo $$ >pid; exec node --perf-basic-prof hot.js").by("sym");
  unlink(("/tmp/perf-" + must(read_value(folder / "pid")) + ".map").c_str());
  EXPECT_THAT(tally, Contains(Pair(HasSubstr("hotLoop"), Gt(50))));
}

TEST_F(Naming, StrippedGo) {
  if (!has_program("go")) GTEST_SKIP() << "needs go";
  const ReportEvent event = sample_script("stack", build_go(folder, "spin", "-ldflags=-s"));
  EXPECT_GT(event.with_stack("*main.hot;main.mix") * 2, event.counted)
      << majority(event.by("stack"));
}

TEST_F(Naming, Rust) {
  if (shell("rustc -V").status != 0) GTEST_SKIP() << "needs rustc";
  const std::string source = folder.write("app.rs", R"(
    mod math {
        #[inline(always)] fn mix(x: u64) -> u64 { x.wrapping_mul(x) % 1000003 }
        #[inline(never)] pub fn hot(n: u64) -> u64 { let mut x = 2; for i in 0..n { x = mix(x + i) } x }
    }
    fn main() { println!("{}", math::hot(40_000_000 * std::env::args().count() as u64)) })");
  output_of(fmt::format("rustc -O -g -o {} {}", folder / "app", source));
  const ReportEvent event = sample_script("stack", "./app");
  EXPECT_GT(event.with_stack("*;app::main;app::math::hot;app::math::mix*") * 2, event.counted)
      << majority(event.by("stack"));
}

void sample_passing_bpf_program(Tally& tally) {
  const TempDir folder;
  Child sampler(
      {build_path("bpfsamp"), "run", "-e", "cpu-clock:k", "-F", "2000", "--by", "sym", "-p",
       std::to_string(getpid()), "-o", folder / "out.json", "--", "sh", "-c",
       fmt::format("cd {}; echo started; until [ -e done ]; do sleep 0.02; done", folder.path())});
  ASSERT_TRUE(eventually([&] { return sampler.out() == "started\n"; })) << sampler.err();
  {
    std::vector<bpf_insn> code(3000, {BPF_ALU64 | BPF_MUL | BPF_K, BPF_REG_0, 0, 0, 3});
    code.front() = {BPF_LDX | BPF_MEM | BPF_W, BPF_REG_0, BPF_REG_1};
    code.back() = {BPF_JMP | BPF_EXIT};
    const Fd busy(bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, "busy_latecomer", "MIT", code.data(),
                                code.size(), nullptr));
    ASSERT_TRUE(busy.valid());
    const std::string packet(64, '\0');
    bpf_test_run_opts run{
        .sz = sizeof run, .data_in = packet.data(), .data_size_in = 64, .repeat = 100000};
    ASSERT_EQ(bpf_prog_test_run_opts(busy.get(), &run), 0);
  }
  ASSERT_TRUE(
      eventually([] { return shell("grep -q busy_latecomer /proc/kallsyms").status != 0; }));
  folder.write("done", "");
  ASSERT_EQ(sampler.wait().status, 0) << sampler.err();
  tally = parse_report(must(read_file(folder / "out.json"))).at(0).by("sym");
}

TEST_F(Naming, ABpfProgramThatComesAndGoesDuringTheRun) {
  Tally tally;
  sample_passing_bpf_program(tally);
  EXPECT_THAT(tally, Contains(Pair(testing::MatchesRegex("bpf_prog_.*_busy_latecomer"), Gt(50))));
}

}  // namespace
}  // namespace bpfsamp::test

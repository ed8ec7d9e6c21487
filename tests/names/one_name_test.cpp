// What a report shows can be pasted into a filter or a uprobe, and tells files apart.
#include "fixture.h"

namespace bpfsamp::test {
namespace {

class OneName : public Naming {
 protected:
  void build(const std::string& script) const {
    output_of("cd " + folder.path() + " && " + script);
  }
  [[nodiscard]] uint64_t hits(const std::string& file, const std::string& function) const {
    return sample({"-e", "uprobe:" + folder / file + ":" + function, "--by", "comm", folder / file})
        .counted;
  }
};

TEST_F(OneName, InlinedAndKernelFunctionsInAFilter) {
  const Arguments work = {"--", program("bfd_pie"), "hot", "200"};
  const auto filtered = [](const std::string& filter, const Arguments& command) {
    Arguments call = {"-e", "cpu-clock", "--filter", filter};
    call.insert(call.end(), command.begin(), command.end());
    return sample(call);
  };
  EXPECT_THAT(run_bpfsamp({"run", program("bfd_pie"), "hot", "200"}).out,
              HasSubstr("innermost [inlined]"));
  for (const char* name : {"hot_a", "between", "innermost", "innermost [inlined]"}) {
    const ReportEvent event = filtered(fmt::format("sym == '{}'", name), work);
    EXPECT_GT(event.counted, 20U) << name;
    EXPECT_EQ(event.with_stack(fmt::format("*;{}*", split(name, ' ')[0])), event.counted) << name;
  }
  EXPECT_EQ(filtered("sym != 'between' && mode == 'user'", work).with_stack("*;between*"), 0U);

  const Arguments zeros = {"--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=10000"};
  const std::string leaf = filtered("mode == 'kernel'", zeros).rows.at(0).stack.back();
  ASSERT_TRUE(leaf.ends_with("_[k]"));
  EXPECT_GT(filtered("sym == '" + leaf + "'", zeros).counted, 0U) << leaf;
}

TEST_F(OneName, TemplatesAndNamelessFunctionsInAUprobe) {
  folder.write("a.cpp", R"(
    template <typename T> [[gnu::noipa]] T twice(T x) { return x + x; }
    int main() { for (int i = 0; i < 7; ++i) twice(i); })");
  build("g++ -O1 a.cpp -o a && strip a -o bare");
  EXPECT_EQ(hits("a", "twice<int>"), 7U);
  const std::string offset =
      output_of("objdump -dFC " + folder / "a" +
                " | sed -n 's/.*twice<int>.*(File Offset: \\(.*\\)):$/\\1/p'");
  EXPECT_EQ(hits("bare", "bare+" + offset), 7U);
  const std::string inside =
      fmt::format("uprobe:{}:bare+{:#x}", folder / "bare", *parse_number(offset) + 1);
  EXPECT_THAT(run_bpfsamp({"run", "-e", inside, "true"}).err,
              HasSubstr("no function is known to start"));
}

TEST_F(OneName, FunctionsFromEverySourceOfNamesInAUprobe) {
  folder.write("a.c", R"(
    #include <unistd.h>
    asm(".text; label: ret");
    void label(void);
    void exported(void) { getppid(); }
    static void hidden(void) { label(); exported(); }
    int main() { for (int i = 0; i < 5; ++i) hidden(); })");
  build(
      "gcc -rdynamic a.c -o a && objcopy --only-keep-debug a a.debug && "
      "objcopy -x -g --add-gnu-debuglink=a.debug a linked && "
      "xz -k a.debug && objcopy -S --add-section .gnu_debugdata=a.debug.xz a mini");
  without_sections(folder / "a");
  for (const auto& [file, function] : {std::pair{"a", "label"},
                                       {"a", "getppid@plt"},
                                       {"linked", "hidden"},
                                       {"mini", "hidden"},
                                       {"a.bare", "exported"},
                                       {"a.bare", "getppid@plt"}}) {
    EXPECT_EQ(hits(file, function), 5U) << file << ':' << function;
  }
}

TEST_F(OneName, GoFunctionsInAUprobeWithTheirArguments) {
  if (!has_program("go")) GTEST_SKIP() << "needs go";
  folder.write(
      "a.go",
      "package main\n//go:noinline\nfunc work(a, b, c, d int) int { return a + b + c + d }\n"
      "func main() { work(42, 1, 2, 7) }\n");
  for (const char* flags : {"", "-ldflags=-s"}) {
    build(fmt::format("GOCACHE={} GOPROXY=off go build {} -o a a.go",
                      build_path("tests/symbols/go-cache"), flags));
    const ReportEvent event =
        sample({"-e", "uprobe:" + folder / "a" + ":main.work", "--by", "arg0,arg3", folder / "a"});
    EXPECT_EQ(event.by("arg0"), (Tally{{"0x2a", 1}})) << flags;
    EXPECT_EQ(event.by("arg3"), (Tally{{"0x7", 1}})) << flags;
  }
}

TEST_F(OneName, FilesWithOneBaseNameStayApart) {
  for (const std::string part : {"db", "net"}) {
    folder.write(
        part + "/util.c",
        "void " + part + "(void) { for (volatile int i = 0; i < 100000000; ++i) continue; }");
    build(fmt::format("gcc -g -shared -fPIC {0}/util.c -o {0}/libutil.so", part));
  }
  folder.write("main.c", "void db(void), net(void); int main() { db(); net(); }");
  build("gcc main.c $PWD/db/libutil.so $PWD/net/libutil.so -o app");
  const ReportEvent event = sample_script("srcline,dso", "./app");
  for (const std::string part : {"db", "net"}) {
    EXPECT_THAT(event.by("srcline"), Contains(Pair(folder / (part + "/util.c:1"), Gt(10))));
    EXPECT_THAT(event.by("dso"), Contains(Pair(folder / (part + "/libutil.so"), Gt(10))));
  }
}

TEST_F(OneName, ABuildThatIsCopiedOverWithItsTimesNeverLendsItsNames) {
  for (const std::string name : {"aaa", "bbb"}) {
    folder.write(name + ".c", "int main() { void " + name + "(void); " + name + "(); } void " +
                                  name +
                                  "() { for (volatile int i = 0; i < 100000000; ++i) continue; }");
    build(fmt::format("gcc -Wl,--build-id=none {0}.c -o {0} && touch -d 2020-01-01 {0}", name));
  }
  Tally names = sample_script("sym", "cp -p aaa app; ./app; cp -p bbb app").by("sym");
  EXPECT_EQ(names["bbb"], 0U);
  names = sample_script("sym", "cp -p aaa app; ./app; sleep 0.1; cp -p bbb app; ./app").by("sym");
  EXPECT_GT(names["bbb"], 10U);
}

}  // namespace
}  // namespace bpfsamp::test

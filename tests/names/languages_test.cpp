// Programs of other compilers and C libraries, and what their own tools make of our results.
#include "fixture.h"

namespace bpfsamp::test {
namespace {

class Languages : public Naming {
 protected:
  std::string in_folder(const std::string& script) const {
    return output_of(fmt::format("cd {}; export GOCACHE={} GOPROXY=off; {}", folder.path(),
                                 build_path("tests/symbols/go-cache"), script));
  }
  [[nodiscard]] uint64_t calls_of(const std::string& function) const {
    return sample({"-e", "uprobe:" + folder / "app:" + function, "--by", "comm", folder / "app"})
        .counted;
  }
};

TEST_F(Languages, TheSignalFrameOfEveryCLibrary) {
  folder.write("app.c", R"(
    #include <signal.h>
    static void on_signal(int number) { for (volatile int i = 0; i < 200000000; ++i) continue; }
    int main(void) { signal(SIGTERM, on_signal); return raise(SIGTERM); })");
  for (const std::string compiler : {"gcc", "gcc -static", "musl-gcc", "musl-gcc -static"}) {
    if (!has_program(std::string(split(compiler, ' ')[0]))) GTEST_SKIP() << "needs " << compiler;
    for (const std::string strip : {"true", "strip -K on_signal app"}) {
      in_folder(compiler + " app.c -o app && " + strip);
      const ReportEvent event = sample_script("stack", "./app");
      EXPECT_GT(event.with_stack("*;__*rt*;on_signal") * 2, event.counted)
          << compiler << ", " << strip << ": " << majority(event.by("stack"));
    }
  }
}

TEST_F(Languages, OCaml) {
  if (!has_program("ocamlopt")) GTEST_SKIP() << "needs ocamlopt";
  folder.write("cart.ml", R"(
    let[@inline never] ( +! ) n x = let r = ref x in for i = 1 to n do r := !r * 7 mod 1009 done; !r
    let () = for i = 1 to 5 do ignore (Sys.opaque_identity (5000000 +! i)) done)");
  in_folder("ocamlopt cart.ml -o app");
  const std::string name = majority(sample_script("sym", "./app").by("sym"));
  EXPECT_THAT(name, testing::MatchesRegex("Cart\\.\\+!_[0-9]+"));
  EXPECT_EQ(calls_of(name), 5U);
}

TEST_F(Languages, AdaBesideCThatLooksAlike) {
  if (!has_program("gnatmake")) GTEST_SKIP() << "needs gnatmake";
  folder.write("cart.ads", "package Cart is procedure Total; end Cart;");
  folder.write("cart.adb", R"(package body Cart is
      Sink : Integer := 0 with Volatile;
      procedure Add with Inline_Always;
      procedure Add is begin for I in 1 .. 400_000_000 loop Sink := I; end loop; end;
      procedure Total is begin Add; end;
    end Cart;)");
  folder.write("app.adb", R"(with Cart;
    procedure App is
      procedure Poll with Import, Convention => C, External_Name => "io__poll";
      procedure Nested with No_Inline;
      procedure Nested is begin Cart.Total; Poll; end;
    begin Nested; end;)");
  folder.write("io.c",
               "void io__poll() { for (volatile int i = 0; i < 300000000; ++i) continue; }");
  in_folder("gcc -c io.c && gnatmake -q -g app -largs io.o");
  const ReportEvent event = sample_script("stack", "./app");
  EXPECT_GT(event.with_stack("*;main;app;app.nested;cart.total;cart.add"), 10U)
      << majority(event.by("stack"));
  EXPECT_GT(event.with_stack("*;app.nested;io__poll"), 10U);
  EXPECT_EQ(calls_of("cart.total"), 1U);
}

TEST_F(Languages, AGoCallCountsOnceThoughItsStackGrows) {
  if (!has_program("go")) GTEST_SKIP() << "needs go";
  folder.write("app.go", R"(package main
    //go:noinline
    func descend(depth int) byte {
      var ballast [500]byte
      ballast[depth] = 1
      if depth == 0 { return 0 }
      return descend(depth - 1) + ballast[depth / 2]
    }
    func main() { descend(39) })");
  for (const std::string flags : {"", "-ldflags=-s"}) {
    in_folder("go build -o app " + flags + " app.go");
    const ReportEvent event = sample(
        {"-e", "uprobe:" + folder / "app:main.descend", "--by", "arg0,stack", folder / "app"});
    EXPECT_EQ(event.counted, 40U);
    for (const ReportRow& row : event.rows) {
      EXPECT_EQ(std::ranges::count(row.stack, "main.descend"),
                40 - parse_number(row.key.at("arg0")).value());
      EXPECT_THAT(row.key.at("stack"), HasSubstr("runtime.main;main.main;main.descend"));
    }
    // Assembly, which has a wrapper of the same name.
    EXPECT_EQ(calls_of("runtime.rt0_go"), 1U) << flags;
    EXPECT_GT(calls_of("runtime.morestack"), 0U) << flags;
  }
}

TEST_F(Languages, GoInlinesAHotCallByOurProfile) {
  if (!has_program("go") || !go_has_pgo()) GTEST_SKIP() << "needs Go 1.20 or later";
  std::string steps;
  for (int i = 3; i < 40; ++i) steps += fmt::format("x = x*{} ^ x>>7\n", i);
  folder.write("app.go", "package main\nvar sink uint\nfunc stir(x uint) uint {\n" + steps +
                             "return x\n}\nfunc main() {\nsink = 1\n"
                             "for i := 0; i < 5000000; i++ { sink = stir(sink) }\n}\n");
  const std::string build = "go build -gcflags=-m -o app ";
  EXPECT_THAT(in_folder(build + "app.go 2>&1"), testing::Not(HasSubstr("inlining call to stir")));
  in_folder(build_path("bpfsamp") + " run -e cpu-clock:u -o app.pb.gz ./app");
  EXPECT_THAT(in_folder(build + "-pgo app.pb.gz app.go 2>&1"), HasSubstr("inlining call to stir"));
}

}  // namespace
}  // namespace bpfsamp::test

// The kinds of frame that only HotSpot has.
#include <filesystem>

#include "runtimes/installed.h"

namespace bpfsamp::test {
namespace {

class Jvm : public InRuntime {
 protected:
  [[nodiscard]] std::vector<ScriptStack> sample(const std::string& source,
                                                const Arguments& options) const {
    return script_stacks(
        sample_json({"-e", "cpu-clock:u", "-F", "997"}, command_of(source, options)));
  }
};

TEST_P(Jvm, NativeMethodsCallBackIntoJava) {
  const std::string source = folder.write("outer.c", R"(#include <jni.h>
    static __attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 3000; ++i) {} }
    void Java_Main_outer(JNIEnv* env, jclass main) {
      spin();
      (*env)->CallStaticVoidMethod(env, main, (*env)->GetStaticMethodID(env, main, "inner", "()V"));
      __asm__("");
    })");
  const std::string headers =
      std::filesystem::canonical("/usr/bin/javac").parent_path() / "../include";
  ASSERT_EQ(run({"cc", "-O2", "-shared", "-fPIC", "-I" + headers, "-I" + headers + "/linux", "-o",
                 folder / "libouter.so", source})
                .status,
            0);
  const std::vector<ScriptStack> stacks = sample(R"(public class Main {
    static long x;
    static native void outer();
    static void inner() { for (int i = 0; i < 2000; ++i) x = (x * 31 + i) % 1000003; }
    public static void main(String[] arguments) {
      System.loadLibrary("outer");
      for (int i = 0; i < 400000; ++i) outer();
    } })",
                                                 {"-Djava.library.path=" + folder.path()});
  for (const std::string rest : {"spin", "*;call_stub;Main.inner"}) {
    const uint64_t all = samples_with(stacks, "*" + rest.substr(rest.rfind(';') + 1));
    EXPECT_GT(all, 30) << rest;
    EXPECT_GE(samples_with(stacks, "clone*;Main.main;Main.outer;Java_Main_outer;" + rest) * 100,
              all * 95)
        << rest;
  }
}

// A second kind of Shape undoes the compiled callers of spin, while they are on the stack.
TEST_P(Jvm, DeoptimizedFramesKeepTheirCallsAndLines) {
  const std::vector<ScriptStack> stacks =
      sample(R"(public class Main {
    static class Shape { int sides() { return 0; } }
    static class Square extends Shape { int sides() { return 4; } }
    static long x; static Shape shape = new Shape();
    static void spin() throws Exception { shape = (Shape) Class.forName("Main$Square").newInstance();
      for (long i = 0; i < 100000000; ++i) x = (x * 31 + i) % 1000003; }
    static void maybe(boolean last) throws Exception { if (last) spin(); }
    static void inlined(boolean last) throws Exception {
      maybe(last);
      x += shape.sides(); }
    static void caller(boolean last) throws Exception {
      inlined(last); }
    public static void main(String[] arguments) throws Exception {
      for (int i = 0; i <= 100000; ++i) caller(i == 100000); } })",
             {"-Xbatch", "-XX:CompileCommand=dontinline,Main.maybe"});
  uint64_t right = 0;
  for (const ScriptStack& stack : stacks) {
    if (!stack.text.ends_with("Main.main;Main.caller;Main.inlined;Main.maybe;Main.spin")) continue;
    const auto frame = stack.frames.rbegin();
    if (stack.is_whole() && frame[2].line == 9 && frame[3].line == 12) right += stack.samples;
  }
  EXPECT_GT(right, 100);
  EXPECT_GE(right * 100, samples_with(stacks, "*Main.spin") * 98);
}

INSTANTIATE_TEST_SUITE_P(Installed, Jvm, testing::ValuesIn(installed_runtimes(Language::kJava)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace bpfsamp::test

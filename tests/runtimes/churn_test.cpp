// Functions of one shape come and go, so that each takes the addresses of the last.
#include <fmt/format.h>

#include "runtimes/installed.h"

namespace bpfsamp::test {
namespace {

// call_a calls only functions called made_a, and call_b those called made_b.
constexpr char kPythonChurn[] = R"(import time
def make(kind, turn):
    space = {}
    exec(f"def made_{kind}{turn % 1000:03}():\n    for i in range({turn % 7 + 1}000): pass", space)
    return space.pop(f"made_{kind}{turn % 1000:03}")
def call_a(turn): make("a", turn)()
def call_b(turn): make("b", turn)()
turn = 0
while time.process_time() < 1:
    call_a(turn)
    call_b(turn)
    turn += 1
)";

constexpr char kJavaChurn[] = R"(import java.nio.charset.StandardCharsets;
import java.nio.file.*;
public class Main extends ClassLoader {
  public static class Made implements Runnable {
    long sum;
    public void run() { for (int i = 0; i < 3000; ++i) made_x(); }
    void made_x() { for (long i = 0; i < 1500; ++i) sum = sum * 31 + i; }
  }
  static String code;
  static Runnable make(String kind) throws Exception {
    byte[] bytes = code.replace("made_x", "made_" + kind).getBytes(StandardCharsets.ISO_8859_1);
    return (Runnable) new Main().defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
  }
  static void call_a() throws Exception { make("a").run(); }
  static void call_b() throws Exception { make("b").run(); }
  public static void main(String[] arguments) throws Exception {
    code = new String(Files.readAllBytes(Paths.get(Main.class.getResource("Main$Made.class").toURI())), StandardCharsets.ISO_8859_1);
    for (int turn = 0; turn < 40; ++turn) {
      call_a();
      System.gc();
      call_b();
      System.gc();
    }
  }
})";

constexpr char kJavaScriptChurn[] = R"(
const make = (kind, turn) => (0, eval)(`(function made_${kind}${1000 + turn}() {
  let x = 1; for (let i = 0; i < 1500000; ++i) x = (x * 31 + i) & 0xfffff; return x; })`);
function call_a(turn) { make('a', turn)(); }
function call_b(turn) { make('b', turn)(); }
for (let turn = 0; turn < 40; ++turn) {
  call_a(turn);
  gc({type: 'major', execution: 'sync', flavor: 'last-resort'});
  call_b(turn);
  gc();
})";

TEST_P(InRuntime, FreedCodeLendsItsNameToNoOther) {
  const Arguments options =
      language() == Language::kJava
          ? Arguments{"-XX:ReservedCodeCacheSize=3m", "-XX:+UseSerialGC", "-Xmx32m"}
      : language() == Language::kJavaScript
          ? Arguments{"--expose-gc", "--no-compilation-cache", "--compact-on-every-full-gc"}
          : Arguments{};
  const std::vector<ScriptStack> stacks = script_stacks(
      sample_json({"-e", "cpu-clock", "-F", "4999"},
                  command_of(by_language(kPythonChurn, kJavaChurn, kJavaScriptChurn), options)));
  EXPECT_GT(samples_with(stacks, "*call_a;*made_a*"), 100);
  EXPECT_GT(samples_with(stacks, "*call_b;*made_b*"), 100);
  EXPECT_EQ(samples_with(stacks, "*call_a;*made_b*") + samples_with(stacks, "*call_b;*made_a*"), 0);
  const uint64_t nameless = samples_with(stacks, R"(*call_?;*\[unknown\]*)") +
                            samples_with(stacks, R"(*call_?;*\[jit\]*)");
  RecordProperty("share",
                 fmt::format("{} nameless of {}", nameless, samples_with(stacks, "*call_?;*")));
}

}  // namespace
}  // namespace bpfsamp::test

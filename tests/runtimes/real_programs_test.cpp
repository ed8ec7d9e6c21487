// Programs that others wrote, against each language's own profiler in the same run.
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "runtimes/installed.h"
#include "support/results.h"

namespace bpfsamp::test {
namespace {

// Samples by function: as the innermost one, and anywhere in the stack.
struct Functions {
  Tally self;
  Tally total;
  uint64_t samples = 0;

  // Innermost last. One that is empty is not counted.
  void add(const std::vector<std::string>& stack, uint64_t more) {
    if (stack.empty()) return;
    samples += more;
    self[stack.back()] += more;
    for (const std::string& name : std::set(stack.begin(), stack.end())) total[name] += more;
  }

  [[nodiscard]] double share(const std::string& name) const {
    return total.contains(name) ? static_cast<double>(total.at(name)) / static_cast<double>(samples)
                                : 0;
  }

  [[nodiscard]] std::vector<std::string> hottest() const {
    std::vector<std::string> names;
    for (const auto& [name, count] : self) names.push_back(name);
    std::ranges::sort(names, std::greater(),
                      [&](const std::string& name) { return self.at(name); });
    names.resize(10);
    return names;
  }
};

using Names = std::vector<std::string>;

class RealPrograms : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_SAMPLING();
    if (runtimes_folder().empty()) GTEST_SKIP() << "needs tools/test --runtimes";
  }

  [[nodiscard]] std::vector<ScriptStack> sample_in_folder(const std::string& script) const {
    const Outcome outcome = run_bpfsamp(
        {"run", "-e", "cpu-clock", "--format", "json", "--", "bash", "-ec",
         fmt::format("cd {}; tools={}/tools/bin; {}", folder.path(), runtimes_folder(), script)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return script_stacks(outcome.out);
  }

  [[nodiscard]] std::string output(const std::string& name) const {
    return must(read_file(folder / name, 256 * kMiB));
  }

  // `names_of` gives the frames to compare as the peer calls them, or none if it does not see such
  // samples. Ranks of functions with almost equal shares are a matter of chance, so shares count.
  static void compare(const std::vector<ScriptStack>& stacks, const Functions& theirs,
                      const std::function<Names(const ScriptStack&)>& names_of) {
    uint64_t all = 0;
    uint64_t whole = 0;
    Functions ours;
    for (const ScriptStack& stack : stacks) {
      all += stack.samples;
      whole +=
          stack.is_whole() && !glob_matches(R"(*\[unknown\]*)", stack.text) ? stack.samples : 0;
      if (!stack.frames.empty()) ours.add(names_of(stack), stack.samples);
    }
    EXPECT_GE(whole * 100, all * 98);
    ASSERT_GT(theirs.samples, 1000);
    std::string table = fmt::format("{} whole of {}", whole, all);
    for (const std::string& name : theirs.hottest()) {
      EXPECT_NEAR(ours.share(name), theirs.share(name), 0.01 + (theirs.share(name) / 5)) << name;
      EXPECT_GT(ours.share(name) * 3, theirs.share(name)) << name;
      table += fmt::format("; {} {:.1f}% {:.1f}%", name, 100 * ours.share(name),
                           100 * theirs.share(name));
    }
    RecordProperty("share", table);
  }

  TempDir folder;
};

TEST_F(RealPrograms, FlaskAgreesWithPySpy) {
  folder.write("app.py", R"(import flask, time
app = flask.Flask("shop")
page = app.jinja_env.from_string("{% for item in items %}<li>{{ item|title }}</li>{% endfor %}")
@app.route("/cart/<int:size>")
def cart(size): return flask.render_template(page, items=[f"item {i}" for i in range(size)])
client = app.test_client()
while time.process_time() < 8: assert client.get("/cart/20?sort=name").status_code == 200
)");
  const auto stacks = sample_in_folder(
      "$tools/py-spy record -r 500 -F -f raw -o spy -- /usr/bin/python3 app.py || test -s spy");
  Functions peer;
  const std::string folded = output("spy");
  for (const std::string_view line : split(trim(folded), '\n')) {
    // While the program starts, it also counts waits for files.
    if (line.find(";open (") == std::string::npos) continue;
    const std::string_view leaf = line.substr(line.rfind(';') + 1);
    peer.add({std::string(leaf.substr(0, leaf.find(' ')))},
             *parse_number(leaf.substr(leaf.rfind(' ') + 1)));
  }
  compare(stacks, peer, [](const ScriptStack& stack) {
    const std::string& name = stack.frames.back().function;
    return glob_matches("*Client.open;*", stack.text) ? Names{name.substr(name.rfind('.') + 1)}
                                                      : Names{};
  });
}

TEST_F(RealPrograms, JavacAgreesWithFlightRecorder) {
  const auto stacks = sample_in_folder(fmt::format(
      R"(jdk={}/openjdk-21/lib/jvm; unzip -q $jdk/lib/src.zip 'java.base/*'
      $jdk/bin/jfr configure --input none +jdk.ExecutionSample#enabled=true +jdk.ExecutionSample#period=2ms --output fast.jfc
      $jdk/bin/javac -J-XX:+UnlockDiagnosticVMOptions -J-XX:+DebugNonSafepoints -J-XX:StartFlightRecording=filename=run.jfr,settings=fast.jfc \
        -nowarn -proc:none -implicit:none --patch-module java.base=java.base -d out $(find java.base/java/{{util,time}} -name '*.java'))",
      runtimes_folder()));
  const Outcome printed = run({runtimes_folder() + "/openjdk-21/bin/jfr", "print", "--stack-depth",
                               "1", "--events", "jdk.ExecutionSample", folder / "run.jfr"});
  Functions peer;
  for (const std::string_view line : split(printed.out, '\n')) {
    if (line.find(" line: ") != std::string::npos)
      peer.add({std::string(trim(line.substr(0, line.find('('))))}, 1);
  }
  // It leaves out samples in the JVM itself and in its stubs, but not page faults.
  compare(stacks, peer, [](const ScriptStack& stack) {
    const ScriptFrame& leaf = stack.frames.back();
    const std::string_view user = std::string_view(stack.text).substr(0, stack.text.find(";asm_"));
    return user.ends_with(leaf.function) && !leaf.source.empty() &&
                   stack.text.find("javac.Main.main") != std::string::npos
               ? Names{leaf.function}
               : Names{};
  });
}

TEST_F(RealPrograms, TypeScriptAgreesWithNodesProfiler) {
  const auto stacks = sample_in_folder(
      R"(tsc=$tools/../lib/node_modules/typescript/lib/_tsc.js; cp $tsc big.js
      /usr/bin/node --cpu-prof --cpu-prof-name=tsc.json $tsc --allowJs --checkJs --noEmit big.js >errors || test -s tsc.json)");
  const nlohmann::json profile = nlohmann::json::parse(output("tsc.json"));
  Functions peer;
  // Functions go by their first lines, since many share a name. Callers come before their callees.
  std::map<int, Names> callers;
  for (const nlohmann::json& node : profile.at("nodes")) {
    const nlohmann::json& frame = node.at("callFrame");
    Names stack = callers[node.at("id")];
    if (frame.at("url").get<std::string>().ends_with("tsc.js"))
      stack.push_back(std::to_string(frame.at("lineNumber").get<int>() + 1));
    peer.add(stack, node.value("hitCount", 0));
    for (const int child : node.value("children", std::vector<int>())) callers[child] = stack;
  }
  // In a builtin without a frame it misses the innermost function, so totals are compared. It
  // counts the collector apart.
  compare(stacks, peer, [](const ScriptStack& stack) {
    Names names;
    for (const ScriptFrame& frame : stack.frames) {
      if (frame.source.ends_with("tsc.js")) names.push_back(std::to_string(frame.start_line));
    }
    const bool is_apart =
        glob_matches("*CollectGarbage*", stack.text) || glob_matches("*;exit;*", stack.text);
    return is_apart ? Names{} : names;
  });
}

}  // namespace
}  // namespace bpfsamp::test

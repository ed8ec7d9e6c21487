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

using Shares = std::map<std::string, double>;

Shares shares_of(const Tally& tally) {
  double all = 0;
  for (const auto& [name, samples] : tally) all += static_cast<double>(samples);
  Shares shares;
  for (const auto& [name, samples] : tally) shares[name] = static_cast<double>(samples) / all;
  return shares;
}

std::vector<std::string> hottest_of(const Shares& shares, size_t count) {
  std::vector<std::string> names;
  for (const auto& [name, share] : shares) names.push_back(name);
  std::ranges::sort(names, std::greater(),
                    [&](const std::string& name) { return shares.at(name); });
  names.resize(std::min(count, names.size()));
  return names;
}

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

  // `name_of` gives the peer's name for a stack, or none if the peer does not see such samples.
  static void compare(const std::vector<ScriptStack>& stacks, const Tally& peer,
                      const std::function<std::string(const ScriptStack&)>& name_of) {
    uint64_t all = 0;
    uint64_t whole = 0;
    Tally own;
    for (const ScriptStack& stack : stacks) {
      all += stack.samples;
      whole +=
          stack.is_whole() && !glob_matches(R"(*\[unknown\]*)", stack.text) ? stack.samples : 0;
      if (!stack.frames.empty()) own[name_of(stack)] += stack.samples;
    }
    own.erase("");
    EXPECT_GE(whole * 100, all * 98);
    Shares ours = shares_of(own);
    Shares theirs = shares_of(peer);
    // Ranks of functions with almost equal shares are a matter of chance.
    const std::vector<std::string> candidates = hottest_of(ours, 20);
    std::string table = fmt::format("{} whole of {}", whole, all);
    for (const std::string& name : hottest_of(theirs, 10)) {
      EXPECT_THAT(candidates, testing::Contains(name));
      EXPECT_NEAR(ours[name], theirs[name], 0.01 + (theirs[name] / 3)) << name;
      table += fmt::format("; {} {:.1f}% {:.1f}%", name, 100 * ours[name], 100 * theirs[name]);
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
  Tally peer;
  const std::string folded = output("spy");
  for (const std::string_view line : split(trim(folded), '\n')) {
    const std::string_view leaf = line.substr(line.rfind(';') + 1);
    peer[std::string(leaf.substr(0, leaf.find(' ')))] +=
        *parse_number(leaf.substr(leaf.rfind(' ') + 1));
  }
  compare(stacks, peer, [](const ScriptStack& stack) {
    const std::string& name = stack.frames.back().function;
    return name.substr(name.rfind('.') + 1);
  });
}

TEST_F(RealPrograms, JavacAgreesWithFlightRecorder) {
  const auto stacks = sample_in_folder(fmt::format(
      R"(jdk={}/openjdk-21/lib/jvm; unzip -q $jdk/lib/src.zip 'java.base/*'
      $jdk/bin/jfr configure --input none +jdk.ExecutionSample#enabled=true +jdk.ExecutionSample#period=2ms --output fast.jfc
      $jdk/bin/javac -J-XX:+UnlockDiagnosticVMOptions -J-XX:+DebugNonSafepoints -J-XX:StartFlightRecording=filename=run.jfr,settings=fast.jfc \
        -nowarn -proc:none --patch-module java.base=java.base -d out $(find java.base/java java.base/sun/security -name '*.java'))",
      runtimes_folder()));
  const Outcome printed = run({runtimes_folder() + "/openjdk-21/bin/jfr", "print", "--stack-depth",
                               "1", "--events", "jdk.ExecutionSample", folder / "run.jfr"});
  Tally peer;
  for (const std::string_view line : split(printed.out, '\n')) {
    if (line.find(" line: ") != std::string::npos)
      ++peer[std::string(trim(line.substr(0, line.find('('))))];
  }
  // It leaves out samples in the JVM itself, and in its stubs.
  compare(stacks, peer, [](const ScriptStack& stack) {
    const ScriptFrame& leaf = stack.frames.back();
    return stack.text.ends_with(leaf.function) && !leaf.source.empty() &&
                   stack.text.find("javac.Main.main") != std::string::npos
               ? leaf.function
               : "";
  });
}

TEST_F(RealPrograms, TypeScriptAgreesWithNodesProfiler) {
  const auto stacks = sample_in_folder(
      R"(tsc=$(realpath $tools/tsc); cp $(dirname $tsc)/../lib/_tsc.js big.js
      /usr/bin/node --cpu-prof --cpu-prof-name=tsc.json $tsc --allowJs --checkJs --noEmit big.js >errors || test -s tsc.json)");
  const nlohmann::json profile = nlohmann::json::parse(output("tsc.json"));
  Tally peer;
  for (const nlohmann::json& node : profile.at("nodes")) {
    const nlohmann::json& frame = node.at("callFrame");
    if (frame.at("url").get<std::string>().ends_with("tsc.js"))
      peer[std::to_string(frame.at("lineNumber").get<int>() + 1)] += node.value("hitCount", 0);
  }
  // By their first lines, since many share a name. It counts builtins as their callers, and the
  // collector apart.
  compare(stacks, peer, [](const ScriptStack& stack) {
    const auto own = std::find_if(stack.frames.rbegin(), stack.frames.rend(),
                                  [](const ScriptFrame& frame) { return !frame.source.empty(); });
    const bool counts = own != stack.frames.rend() && own->source.ends_with("tsc.js") &&
                        stack.text.find("CollectGarbage") == std::string::npos;
    return counts ? std::to_string(own->start_line) : "";
  });
}

}  // namespace
}  // namespace bpfsamp::test

// What the frames of Python, Java and JavaScript cost.
#include <cstdlib>
#include <list>
#include <thread>

#include <fmt/format.h>

#include "parts.h"
#include "profilers.h"
#include "server.h"

namespace bpfsamp::benchmark {
namespace {

// As spinner.c: 300 chains over 1,200 functions, which end in a loop that times its interruptions.
// In `link`, {0} is the function's number. The first second does not count.
struct ScriptSpinner {
  std::string language;
  std::string file;
  const char* link;
  const char* rest;  // With the links at {}.
};

const std::vector<ScriptSpinner> kScriptSpinners = {
    {"Python", "spinner.py",
     "def link{0}(chain, at): links[chain[at]](chain, at + 1)\nlinks.append(link{0})\n",
     R"(import random, sys
from time import perf_counter_ns as now
links, gaps = [], []
{}
def spin(chain, at):
    last = now()
    end = last + 150000
    while last < end:
        time = now()
        if time - last > 3000: gaps.append(time - last)
        last = time
links.append(spin)
random.seed(1)
chains = [random.choices(range(1200), k=random.randint(14, 46)) + [1200] for _ in range(300)]
for milliseconds in 1000, int(sys.argv[1]):
    gaps.clear()
    end = now() + milliseconds * 10**6
    while now() < end: links[0](random.choice(chains), 0)
print("spinner:", sorted(gaps)[len(gaps) // 2], len(gaps))
)"},
    {"Java", "Spinner.java",
     "  static class L{0} extends Link {{ void go(int[] chain, int at) {{ "
     "links[chain[at]].go(chain, "
     "at + 1); }} }}\n",
     R"(public class Spinner {{
  static abstract class Link {{ abstract void go(int[] chain, int at); }}
  static Link[] links = new Link[1201];
  static long[] gaps = new long[1 << 20];
  static int count;
  static long length = 100;
{}
  static class L1200 extends Link {{ void go(int[] chain, int at) {{
    for (long last = System.nanoTime(), end = last + length, time; last < end; last = time) {{
      gaps[count] = (time = System.nanoTime()) - last;
      if (time - last > 3000) ++count;
    }} }} }}
  public static void main(String[] arguments) throws Exception {{
    for (int i = 0; i <= 1200; ++i) links[i] = (Link) Class.forName("Spinner$L" + i).getDeclaredConstructor().newInstance();
    java.util.Random random = new java.util.Random(1);
    int[][] chains = new int[300][];
    for (int i = 0; i < 300; ++i) {{
      chains[i] = random.ints(15 + random.nextInt(33), 0, 1200).toArray();
      chains[i][chains[i].length - 1] = 1200;
    }}
    for (long milliseconds : new long[] {{1000, Long.parseLong(arguments[0])}}) {{
      count = 0;
      for (long end = System.nanoTime() + milliseconds * 1000000; System.nanoTime() < end;) links[0].go(chains[random.nextInt(300)], 0);
      length = 150000;
    }}
    java.util.Arrays.sort(gaps, 0, count);
    System.out.println("spinner: " + gaps[count / 2] + " " + count);
  }}
}})"},
    {"JavaScript", "spinner.js",
     "links.push(function link{0}(chain, at) {{ links[chain[at]](chain, at + 1); }});\n",
     R"(const links = [], gaps = new Float64Array(1 << 20);
let count, length = 0.0001, seed = 1;
const random = size => (seed = seed * 48271 % 2147483647) % size;
{}
links.push(function spin() {{
  for (let last = performance.now(), end = last + length, time; last < end; last = time) {{
    gaps[count] = (time = performance.now()) - last;
    if (time - last > 0.003) ++count;
  }}
}});
const chains = Array.from({{length: 300}}, () => [...Array.from({{length: 8 + random(33)}}, () => random(1200)), 1200]);
for (const milliseconds of [1000, +process.argv[2]]) {{
  count = 0;
  for (const end = performance.now() + milliseconds; performance.now() < end;) links[0](chains[random(300)], 0);
  length = 0.15;
}}
console.log('spinner:', gaps.subarray(0, count).sort()[count >> 1] * 1e6, count);
)"}};

Arguments prepare(const Run& run, const ScriptSpinner& spinner) {
  std::string links;
  for (int i = 0; i < 1200; ++i) links += fmt::format(fmt::runtime(spinner.link), i);
  const std::string path =
      run.folder.write(spinner.file, fmt::format(fmt::runtime(spinner.rest), links));
  if (spinner.language == "Python") return {"/usr/bin/python3", path, "400"};
  if (spinner.language == "JavaScript") return {"/usr/bin/node", path, "400"};
  if (const test::Outcome compiled = test::run({"javac", path}); compiled.status != 0)
    throw std::runtime_error(compiled.err);
  return {"java", "-cp", run.folder.path(), "Spinner", "400"};
}

Tool on_command(Tool tool, const Arguments& command) {
  tool.run = [run = tool.run, command](const Arguments&) { return run(command); };
  return tool;
}

void measure_script_samples(Run& run) {
  const Tool reference = perf("fp", run.folder / "perf.data");
  measure_added(run, {reference}, empty_program());
  const int rounds = std::exchange(run.rounds, (run.rounds / 2) + 1);
  for (const ScriptSpinner& spinner : kScriptSpinners) {
    const Arguments command = prepare(run, spinner);
    const Tool tool = on_command(ours("bpfsamp, " + spinner.language), command);
    measure_added(run, {tool}, on_command(empty_program(), command));
    run.judge("Added per sample against perf record -g on native frames: " + tool.name,
              run.added_ns.at(tool.name), run.added_ns.at(reference.name), 1, 2);
  }
  run.rounds = rounds;
}

// For so many seconds of CPU time.
Arguments flask_loop(const Run& run, int seconds) {
  return {"/usr/bin/python3", run.folder.write("app.py", R"(import flask, sys, time
app = flask.Flask("shop")
page = app.jinja_env.from_string("{% for item in items %}<li>{{ item|title }}</li>{% endfor %}")
@app.route("/cart/<int:size>")
def cart(size): return flask.render_template(page, items=[f"item {i}" for i in range(size)])
client = app.test_client()
while time.process_time() < int(sys.argv[1]): client.get("/cart/20?sort=name")
)"),
          std::to_string(seconds)};
}

// py-spy also stops the program for each sample, which is not counted against it here.
void measure_against_py_spy(Run& run, const std::string& tools) {
  Tool tool = ours("bpfsamp", {"-o", run.folder / "result.json"}, "997");
  tool.times_bpf = true;
  const Cost own = measure(tool, flask_loop(run, 10));
  const Cost theirs =
      measure(plain("py-spy", {"sh", "-c", "\"$@\" || test -s \"$6\"", "sh", tools + "/bin/py-spy",
                               "record", "-r997", "-fraw", "-o", run.folder / "spy", "--"}),
              flask_loop(run, 10));
  fmt::print(
      "\n| Flask for 10 s | In BPF | Own CPU | Memory |\n|---|---|---|---|\n"
      "| bpfsamp | {:.3f} s | {:.2f} s | {:.0f} MiB |\n| py-spy | | {:.2f} s | |\n",
      own.bpf_seconds, own.cpu_seconds, own.peak_mib, theirs.cpu_seconds);
  run.judge("Added time plus own CPU, against py-spy", own.bpf_seconds + own.cpu_seconds,
            theirs.cpu_seconds, 10, 30);
}

void measure_served_scripts(Run& run, const std::string& tools) {
  constexpr int kScrapes = 6;
  constexpr int kSecondsEach = 15;
  const Server server({"-e", "cpu-clock", "-F", "99"});
  const auto again_and_again = [&](const std::string& command) {
    return Arguments{"bash", "-c", "cd $0; while :; do " + command + " >/dev/null; done",
                     run.folder.path()};
  };
  std::list<test::Child> work;
  for (const Arguments& command :
       {flask_loop(run, 1000), again_and_again("javac -d classes Spinner.java"),
        again_and_again(
            fmt::format("cp {0}/lib/node_modules/typescript/lib/_tsc.js .; node {0}/lib/"
                        "node_modules/typescript/lib/tsc.js --allowJs --checkJs "
                        "--noEmit _tsc.js",
                        tools))})
    work.emplace_back(server.sampled(command));
  double peak_mib = 0;
  for (int scrape = 0; scrape < kScrapes; ++scrape) {
    std::this_thread::sleep_for(std::chrono::seconds(kSecondsEach));
    const std::string metrics = test::run(server.request("/metrics")).out;
    peak_mib = std::max(peak_mib, (number_after(metrics, "\nprocess_resident_memory_bytes ") +
                                   number_after(metrics, "\nbpfsamp_kernel_memory_bytes ")) /
                                      (1 << 20));
  }
  fmt::print(
      "\n| serve over Flask, javac and tsc, from its start | {:.2f}% of a core | {:.0f} MiB |\n",
      100 * server.cpu_seconds() / (kScrapes * kSecondsEach), peak_mib);
  run.judge("Memory of serve with one of each runtime, against 64 MiB", peak_mib, 64, 1, 2);
}

std::string runtime_tools() {
  const char* folder = std::getenv("BPFSAMP_RUNTIMES");
  if (folder == nullptr) throw std::runtime_error("BPFSAMP_RUNTIMES is not set; use tools/bench");
  return std::string(folder) + "/tools";
}

}  // namespace

void measure_scripts(Run& run) {
  measure_script_samples(run);
  measure_against_py_spy(run, runtime_tools());
}

void measure_runtimes_served(Run& run) {
  std::ignore = prepare(run, kScriptSpinners[1]);  // For javac to compile.
  measure_served_scripts(run, runtime_tools());
}

}  // namespace bpfsamp::benchmark

// What later questions cost while recording, how fast they are answered, and how often a comparison
// errs.
#include <filesystem>

#include <fmt/format.h>

#include "base/files.h"
#include "formats/json.h"
#include "formats/pprof.h"
#include "formats/saved_result.h"
#include "parts.h"
#include "profilers.h"
#include "support/browser.h"
#include "support/results.h"

namespace bpfsamp::benchmark {
namespace {

// Runs a script again and again in the run's folder, for some seconds.
Arguments repeating(const Run& run, const std::string& script, int seconds) {
  return {"sh",
          "-c",
          R"(cd "$0"; timeout "$1" sh -c "while :; do $2; done" || :)",
          run.folder.path(),
          std::to_string(seconds),
          script};
}

std::string compiling() {
  return fmt::format("g++ -std=c++20 -O2 -I{0}/user -I{0}/include -c {0}/user/profile/builder.cpp",
                     test::source_path(""));
}

profile::Profile without_time(profile::Profile profile) {
  profile.slice_ns = 0;
  for (profile::Row& row : profile.events.at(0).rows) row.slices.clear();
  return profile;
}

constexpr char kDragScript[] = R"js(
  await new Promise(done => setTimeout(done, 4000));  // A new browser is still starting.
  const area = byId('timeline').getBoundingClientRect(), times = [];
  for (const [from, to] of [[0.02, 0.98], [0.1, 0.6], [0.3, 0.35], [0.05, 0.9], [0.5, 0.99]]) {
    await new Promise(done => setTimeout(done, 200));
    const start = performance.now();
    for (const [type, share] of [['pointerdown', from], ['pointerup', to]])
      byId('timeline').dispatchEvent(new PointerEvent(type, {clientX: area.left + share * area.width}));
    document.body.getBoundingClientRect();
    times.push(performance.now() - start);
  }
  say(Math.max(...times));
)js";

}  // namespace

void measure_time_axis(Run& run) {
  constexpr int kSeconds = 15;  // The tables that each slice reads take that long to fill.
  const std::string file = run.folder / "axis.json";
  fmt::print(
      "\n| {} s at 997 Hz | Own CPU without the time axis | With it | JSON | pprof "
      "|\n|---|---|---|---|---|\n",
      kSeconds);
  for (const auto& [name, script] :
       {std::pair<std::string, std::string>{"xz", "cat /usr/bin/* 2>/dev/null | xz >/dev/null"},
        {"g++", compiling()}}) {
    std::array<std::vector<double>, 2> seconds;
    for (int round = 0; round < (run.rounds + 6) / 7; ++round) {
      seconds[0].push_back(measure(ours(name, {"-o", file, "--slice", "none"}, "997"),
                                   repeating(run, script, kSeconds))
                               .cpu_seconds);
      seconds[1].push_back(
          measure(ours(name, {"-o", file}, "997"), repeating(run, script, kSeconds)).cpu_seconds);
    }
    const double without = quantile(seconds[0], 0.25);
    const double with = quantile(seconds[1], 0.25);
    fmt::print("| {} | {:.0f} ms | {:.0f} ms |", name, without * 1000, with * 1000);
    run.judge(fmt::format("Own CPU that the time axis adds, on {}", name), with - without, without,
              10, 20);
    const profile::Profile saved = test::must(formats::load_saved_result(file));
    for (const auto& [format, write] :
         {std::pair("JSON", &formats::to_json),
          std::pair<const char*, decltype(&formats::to_json)>("pprof", &formats::to_pprof)}) {
      const auto plain_bytes = static_cast<double>(write(without_time(saved)).size());
      const double added = static_cast<double>(write(saved).size()) - plain_bytes;
      fmt::print(" {:.0f} KiB + {:.0f}% |", plain_bytes / 1024, 100 * added / plain_bytes);
      run.judge(fmt::format("Bytes that it adds to {}, on {}", format, name), added, plain_bytes, 1,
                2);
    }
    fmt::print("\n");
  }
}

void measure_questions(Run& run) {
  constexpr size_t kStacks = 100'000;
  const std::string binary = test::build_path("bpfsamp");
  const std::string pprof = run.folder / "g++.pb.gz";
  const std::string json = run.folder / "g++.json";
  const std::string page = run.folder / "g++.html";
  must_run(ours("", {"-o", json}, "14983").run(repeating(run, compiling(), 12)));
  must_run({binary, "report", json, "--by", "comm,stack", "-n", std::to_string(kStacks), "-o", json,
            "-o", pprof});
  must_run({binary, "report", pprof, "-o", page});
  const profile::Profile saved = test::must(formats::load_saved_result(pprof));
  if (saved.events.at(0).rows.size() < kStacks) throw std::runtime_error("g++ gave too few stacks");

  struct Question {
    Arguments ours;
    Arguments theirs;
  };
  const auto questions = [](const std::string& file) {
    return std::vector<Question>{
        {{}, {"-top"}},
        {{"--tree"}, {"-tree"}},
        {{"--callers", "xmalloc"}, {"-peek", "^xmalloc$"}},
        {{"--focus", "instantiate_decl"}, {"-top", "-focus", "^instantiate_decl$"}},
        {{"--filter", "comm == 'cc1plus'"}, {"-top", "-tagfocus", "comm=cc1plus"}},
        {{"--by", "tid"}, {"-tags"}},
        {{"--time", "2s..8s"}, {"-top"}},
        {{"--annotate", "ggc_internal_alloc"}, {"-top"}},
        {{"--base", file}, {"-top", "-diff_base", file}}};
  };
  const int rounds = (run.rounds + 6) / 7;
  fmt::print(
      "\n| `report` on {} rows | `go tool pprof` | From pprof | From JSON ({} MiB) "
      "|\n|---|---|---|---|\n",
      saved.events[0].rows.size(), std::filesystem::file_size(json) / kMiB);
  for (size_t i = 0; const Question& question : questions(pprof)) {
    const double theirs = fastest_seconds(
        plain("", plain("", {"go", "tool", "pprof"}).run(question.theirs)).run({pprof}), rounds);
    const double from_pprof =
        fastest_seconds(plain("", {binary, "report", pprof}).run(question.ours), rounds);
    const double from_json =
        fastest_seconds(plain("", {binary, "report", json}).run(questions(json)[i++].ours), rounds);
    const std::string name = question.ours.empty() ? "The table" : question.ours[0];
    fmt::print("| {} | {:.2f} s | {:.2f} s | {:.2f} s |\n", name, theirs, from_pprof, from_json);
    run.judge(name + " from pprof, against go tool pprof", from_pprof, theirs, 2, 4);
    run.judge(name + " from JSON, against the same", from_json, theirs, 2, 4);
  }
  for (const char* browser : {"chromium", "firefox-esr"}) {
    const double milliseconds =
        std::stod(test::drive_page(browser, test::must(read_file(page)), kDragScript).at(0));
    fmt::print("\nThe slowest of five drags in {}: {:.0f} ms\n", browser, milliseconds);
    run.judge(fmt::format("A drag in {}, against 200 ms", browser), milliseconds, 200, 1, 2);
  }
}

void measure_comparisons(Run& run) {
  constexpr int kPairs = 20;
  const std::string binary = test::build_path("bpfsamp");
  must_run(
      {"sh", "-c",
       R"(cd "$0"; cat /usr/bin/* 2>/dev/null | head -c 40000000 >large; head -c 2000000 large >small)",
       run.folder.path()});
  // md5sum's one hot function gets a fifth more to do.
  const auto record = [&](const std::string& name, int sums) {
    const std::string script = fmt::format(
        R"(cd "$0"; for i in $(seq {}); do md5sum large; done; gzip <small | cksum; bzip2 <small | cksum)",
        3 * sums);
    must_run(
        ours("", {"-o", run.folder / name}, "997").run({"sh", "-c", script, run.folder.path()}));
    return run.folder / name;
  };
  const auto flags = [&](const std::string& base, const std::string& newer,
                         const std::string& condition) {
    return must_run(
               {"sh", "-c",
                R"sh("$0" report "$2" --base "$1" --format json | jq "any(.changes[]; .significant and $3)")sh",
                binary, base, newer, condition}) == "true\n";
  };
  int alarms = 0;
  int found = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    const std::string base = record("base.json", 5);
    alarms += flags(base, record("same.json", 5), "true");
    found += flags(run.folder / "same.json", record("grown.json", 6),
                   R"(.after > .before and (.function | startswith("md5")))");
  }
  fmt::print(
      "\nOf {} pairs of single runs, {} of the same program flagged a function, and {} found one "
      "that grew by 20%.\n",
      kPairs, alarms, found);
  run.judge("False alarms of a comparison", alarms, kPairs, 20, 20);
  run.judge("Growths by 20% that it missed", kPairs - found, kPairs, 10, 20);
}

}  // namespace bpfsamp::benchmark

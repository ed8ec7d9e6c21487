#include "examples.h"

#include <cmath>
#include <random>
#include <sstream>

#include <fmt/core.h>

#include "support/profiles.h"

namespace bpfsamp::test {
namespace {

class RandomProfile {
 public:
  explicit RandomProfile(uint64_t seed) : random_(seed) {}

  profile::Profile make() && {
    for (int i = 0; i < 12; ++i) frames_.push_back(frame(i % 3 == 2));
    for (size_t events = below(4); events > 0; --events) builder_.add_event(event());
    profile::Profile profile = std::move(builder_).finish();
    profile.scope = text();
    profile.start_unix_ns = number();
    profile.duration_ns = number();
    if (has_time_axis_) {
      profile.start_unix_ns = kStartNs + 7;
      profile.duration_ns = 9 * kSliceNs;
      profile.slice_ns = kSliceNs;
    }
    if (below(2) == 0) profile.runs = below(3);
    profile.gaps_ns = below(2) * number();
    profile.is_of_processes = below(2) == 0;
    if (below(2) == 0) profile.metrics.push_back(metric());
    return profile;
  }

 private:
  static constexpr uint64_t kStartNs = 1'700'000'000'000'000'000;
  static constexpr uint64_t kSliceNs = 100'000'000;

  void add_slices(profile::Row& row) {
    row.samples = row.total = 0;
    const bool has_one_period = below(2) == 0;
    for (size_t count = 1 + below(6); count > 0; --count) {
      profile::Slice slice{kStartNs + (below(10) * kSliceNs), 1 + below(1000), number() / 1024};
      if (has_one_period) slice.total = 997 * slice.samples;
      if (!row.hist.buckets.empty())
        slice.bucket = row.hist.buckets[below(row.hist.buckets.size())].id;
      row.samples += slice.samples;
      row.total += slice.total;
      row.slices.push_back(slice);
    }
  }

  profile::Metric metric() {
    const auto value = [this]() -> profile::Metric::Value {
      if (below(4) == 0) return {.has_too_few_samples = below(2) == 0};
      return {-1e3 / (1 + static_cast<double>(number())), 1 / static_cast<double>(1 + below(9))};
    };
    profile::Metric made{text(), text(), {text()}, {"comm", "sym"}, value()};
    for (size_t rows = below(4); rows > 0; --rows) made.rows[{text(), text()}] = value();
    return made;
  }

  size_t below(size_t limit) { return random_() % limit; }
  uint64_t number() { return random_() >> below(64); }

  std::string text() {
    static const std::string kPieces[] = {
        "main",     "a",         ";",
        " ",        "\n",        "\"",
        "\\",       "</script>", "<!--",
        "\x1b[2J",  "é",         "漢字",
        "_[k]",     "\t",        "[other]",
        "\xc2\x9b", {'\0'},      "std::vector<int>::push_back(int const&)"};
    std::string all;
    for (size_t pieces = below(4); pieces > 0; --pieces) all += kPieces[below(std::size(kPieces))];
    return all;
  }

  // An inlined frame is in the module of the one before it.
  profile::Frame frame(bool inlined) {
    const profile::Frame outer = inlined ? frames_.back()
                                         : profile::Frame{.module = builder_.intern(text()),
                                                          .build_id = builder_.intern(text()),
                                                          .kernel = below(4) == 0};
    return {builder_.intern(below(2) == 0 ? "f" : text()),
            outer.module,
            outer.build_id,
            builder_.intern(text()),
            static_cast<uint32_t>(number()),
            outer.kernel,
            inlined,
            number(),
            static_cast<uint32_t>(below(3)),
            builder_.intern(below(3) == 0 ? "python" : ""),
            below(3) == 0};
  }

  profile::Reasons reasons() {
    profile::Reasons all;
    for (size_t count = below(3); count > 0; --count) all[text()] = number() / 4;
    return all;
  }

  profile::Histogram histogram(bool is_float) {
    profile::Histogram hist;
    for (size_t count = below(5); count > 0; --count) {
      if (!is_float) {
        add_value(hist, number(), 1 + below(1000));
        continue;
      }
      const int id = static_cast<int>(below(2200)) - 1100;
      const long double value = std::copysign(std::ldexp(1.1, 2 * std::abs(id) - 1070), id);
      if (value != -INFINITY) hist.add({id, 1, value, value}, value / 3);
    }
    return hist;
  }

  profile::EventProfile event() {
    profile::EventProfile event{.name = text(),
                                .unit = below(2) == 0 ? "count" : "nanoseconds",
                                .frequency = number(),
                                .period = number(),
                                .vector_source = text(),
                                .notes = {text()}};
    for (const char* key : {"comm", "stack", "arg0 < \"x\"", "cpu"}) {
      if (below(3) != 0) event.keys.emplace_back(key);
    }
    if (below(2) == 0) event.hist = "latency";
    event.hist_is_float = !event.hist.empty() && below(2) == 0;
    event.weight = text();
    event.hist_unit = below(3) == 0 ? "nanoseconds" : "";
    event.samples = {number(),  number(), number(), reasons(), reasons(),
                     reasons(), number(), number(), number(),  number()};
    for (size_t rows = below(20); rows > 0; --rows) {
      profile::Row& row = event.rows.emplace_back(
          profile::Row{.samples = 1 + number() / 64, .total = number() / 64});
      for (const std::string& key : event.keys)
        row.key.push_back(key == "stack" ? 0 : builder_.intern(text()));
      for (size_t depth = event.has_stack() ? below(4) : 0; depth > 0; --depth) {
        const size_t index = below(frames_.size());
        if (frames_[index].inlined) row.stack.push_back(builder_.intern(frames_[index - 1]));
        row.stack.push_back(builder_.intern(frames_[index]));
      }
      if (!event.hist.empty()) row.hist = histogram(event.hist_is_float);
      if (has_time_axis_) add_slices(row);
      if (below(2) == 0) row.pid = 1 + below(2), row.tid = 1 + below(3);
    }
    return event;
  }

  std::mt19937_64 random_;
  const bool has_time_axis_ = below(2) == 0;
  profile::Builder builder_;
  std::vector<profile::Frame> frames_;
};

}  // namespace

profile::Profile full_example() {
  profile::Builder builder;
  const auto frame = [&](const char* function, uint32_t line, uint64_t offset,
                         bool inlined = false) {
    return builder.intern({builder.intern(function), builder.intern("/usr/bin/app"),
                           builder.intern("0123abcd"), builder.intern("src/app.c"), line, false,
                           inlined, offset});
  };
  const profile::FrameId main = frame("main", 10, 0x1000);
  const profile::FrameId kernel = builder.intern({.function = builder.intern("do_read"),
                                                  .module = builder.intern("[kernel]"),
                                                  .kernel = true,
                                                  .offset = 0x40});
  const std::vector<profile::StringId> app{builder.intern("app"), 0};
  builder.add_event({.name = "cpu-clock",
                     .unit = "nanoseconds",
                     .frequency = 1000,
                     .keys = {"comm", "stack"},
                     .notes = {"cycles cannot be sampled here"},
                     .samples = {110,
                                 7,
                                 100,
                                 {{"ring_full", 3}},
                                 {{"too_deep", 1}},
                                 {{"throttled", 2}},
                                 5,
                                 6,
                                 1000,
                                 500},
                     .rows = {{app,
                               {main, frame("work", 20, 0x2000), frame("square", 3, 0x2000, true)},
                               50,
                               50'000'000},
                              {app, {main, frame("work", 21, 0x2010)}, 20, 20'000'000},
                              {app, {main, frame("work", 22, 0x2020)}, 20, 20'000'000},
                              {{builder.intern("reader"), 0}, {main, kernel}, 10, 10'000'000}}});
  profile::Row loads{{builder.intern("0xffffffffffffffff")}, {}, 100, 700};
  for (uint64_t value = 1; value <= 100; ++value) add_value(loads.hist, value * value);
  builder.add_event({.name = "mem-loads",
                     .period = 7,
                     .keys = {"reg.di"},
                     .hist = "latency",
                     .vector_source = "PEBS",
                     .samples = {100, 0, 100},
                     .rows = {loads}});
  profile::Profile profile = std::move(builder).finish();
  profile.scope = "app --fast";
  profile.start_unix_ns = 1'700'000'000'123'456'789;
  profile.duration_ns = 2'500'000'000;
  return profile;
}

profile::Profile random_profile(uint64_t seed) { return RandomProfile(seed).make(); }

profile::Profile large_profile(size_t rows) {
  constexpr uint32_t kFunctions = 5000;
  profile::Builder builder;
  for (uint32_t i = 0; i < kFunctions; ++i) {
    builder.intern({builder.intern(fmt::format("stage{}::function{}", i % 40, i)),
                    builder.intern("/bin/app")});
  }
  builder.add_event({.name = "cycles", .keys = {"comm", "stack"}, .samples = {rows, 0, rows}});
  std::mt19937 random(3);
  for (uint32_t i = 0; i < rows; ++i) {
    profile::Row row{{builder.intern("app"), 0}, std::vector<profile::FrameId>(32), 1, 1000};
    for (uint32_t depth = 0, path = 1; depth < 30; ++depth) {
      path = path * 2654435761U + (random() % 4 == 0 ? 1 + random() % 3 : 0);
      row.stack[depth] = path % kFunctions;
    }
    row.stack[30] = i / kFunctions;
    row.stack[31] = i % kFunctions;
    builder.add_row(0, std::move(row));
  }
  return std::move(builder).finish();
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace bpfsamp::test

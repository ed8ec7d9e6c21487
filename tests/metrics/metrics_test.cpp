#include <cmath>
#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "base/text.h"
#include "events/perf_json/convert.h"
#include "metrics/evaluate.h"
#include "profile/builder.h"
#include "support/metric_tree.h"
#include "support/results.h"

namespace bpfsamp::metrics {
namespace {

using test::must;
using testing::HasSubstr;
using Counts = std::map<std::string, double>;

constexpr const char* kSapphireRapids = "GenuineIntel-6-8F-8";

// Fails unless the metrics need exactly the events of `counts`.
Counts values_of(const std::string& names, events::MachineOptions machine, const Counts& counts,
                 bool only_counts = true) {
  machine.only_counts = only_counts;
  const Selection selection = must(Selection::of({names}, machine, false));
  profile::Profile profile{.duration_ns = 2'000'000'000};
  for (const std::string& event : must(selection.with_events({}))) {
    EXPECT_TRUE(counts.contains(event)) << event;
    profile.events.push_back(
        {.name = event,
         .rows = {{.total = static_cast<uint64_t>(counts.contains(event) ? counts.at(event) : 0)}},
         .is_count = true});
  }
  EXPECT_EQ(profile.events.size(), counts.size());
  if (counts.empty()) profile.events.push_back({.name = "any", .is_count = true});
  evaluate(selection, profile);
  Counts values;
  for (const profile::Metric& metric : profile.metrics)
    values[metric.name] = metric.overall.number.value_or(NAN);
  return values;
}

class Formula : public testing::Test {
 protected:
  [[nodiscard]] events::MachineOptions with(const std::string& formula,
                                            const std::string& more = "") const {
    return {
        .cpuid = kSapphireRapids,
        .event_tables = test::write_metric_tree(
            folder_, fmt::format(R"({{"MetricName": "m", "MetricExpr": "{}"}}{})", formula, more))};
  }
  [[nodiscard]] double value(const std::string& formula, const Counts& counts = {}) const {
    return values_of("m", with(formula), counts).at("m");
  }
  [[nodiscard]] std::string refusal(const std::string& formula,
                                    const std::string& more = "") const {
    return test::error_of(Selection::of({"m"}, with(formula, more), false));
  }

  test::TempDir folder_;
};

TEST_F(Formula, FollowsPerfsPrecedenceAndArithmetic) {
  EXPECT_EQ(value("1 + 2 * 3 - 8 / 4 / 2"), 6);
  EXPECT_EQ(value("1 | 1 ^ 1"), 1);
  EXPECT_EQ(value("2 > 1 & 7 % 4 < 3"), 0);
  EXPECT_EQ(value("1 if 0 else 2 if 0 else 3"), 3);
  EXPECT_EQ(value("-.5e1 + 1e-1 * 10 + min(4., max(2, 3))"), -1);
  EXPECT_EQ(value("d_ratio(1, 0)"), 0);
  EXPECT_TRUE(std::isnan(value("max(1 / 0, 0)")));
  EXPECT_EQ(value("cycles / duration_time", {{"cycles", 10}}), 5);
}

TEST_F(Formula, NamesEventsAsPerfDoes) {
  EXPECT_EQ(value(R"(cpu@event\\=0x3c\\,cmask\\=1@k - Branch\\-Misses:u)",
                  {{"cpu/event=0x3c,cmask=1/k", 9}, {"branch-misses:u", 2}}),
            7);
  EXPECT_EQ(value("no.such if has_event(no.such) else source_count(cycles) + "
                  "strcmp_cpuid_str(GenuineIntel\\\\-6\\\\-8F)"),
            2);
  EXPECT_EQ(value("cycles if #core_wide > 0 else instructions", {{"instructions", 4}}), 4);
}

TEST_F(Formula, ErrorsSayWhatIsInTheWay) {
  EXPECT_THAT(refusal("cycles + UNC_M_CAS_COUNT.RD"),
              HasSubstr("'unc_m_cas_count.rd': it is an uncore event"));
  EXPECT_THAT(refusal("imc@cas_count_read@"), HasSubstr("uncore"));
  EXPECT_THAT(refusal("#moons"), HasSubstr("does not tell its #moons"));
  EXPECT_THAT(refusal("1 + (2"), HasSubstr("the formula of 'm' at position 7"));
  EXPECT_THAT(refusal("sqrt(2)"), HasSubstr("no function sqrt()"));
  EXPECT_THAT(refusal("n", R"(, {"MetricName": "n", "MetricExpr": "1 + m"})"),
              HasSubstr("defined by itself"));
  EXPECT_THAT(refusal(std::string(100, '(') + '1' + std::string(100, ')')),
              HasSubstr("limit of 64"));
}

TEST_F(Formula, AGroupLeavesOutWhatCannotBeEvaluated) {
  const events::MachineOptions machine = with("1", R"(,
    {"MetricName": "a", "MetricExpr": "cycles * m", "MetricGroup": "X;Both", "ScaleUnit": "1e3things"},
    {"MetricName": "b", "MetricExpr": "unc_x", "MetricGroup": "Both"})");
  EXPECT_EQ(values_of("BOTH", machine, {{"cycles", 3}}), (Counts{{"a", 3000}}));
  EXPECT_THAT(must(Selection::of({"both"}, machine, false)).notes,
              testing::ElementsAre(HasSubstr("metric 'b'")));
}

// Its text, with no more brackets than precedence needs, and its value.
struct RandomFormula {
  std::string text;
  double value;
  int level = 9;

  [[nodiscard]] std::string at_least(int needed) const {
    return level < needed ? '(' + text + ')' : text;
  }
};

RandomFormula random_formula(std::mt19937& random, int depth) {
  const unsigned choice = depth == 0 ? 0 : random() % 7;
  if (choice == 0) {
    const unsigned number = random() % 6;
    return number == 5 ? RandomFormula{"cycles", 5}
                       : RandomFormula{std::to_string(number), static_cast<double>(number)};
  }
  const RandomFormula a = random_formula(random, depth - 1);
  const RandomFormula b = random_formula(random, depth - 1);
  const auto binary = [&](const char* sign, int level, double value) {
    return RandomFormula{a.at_least(level) + sign + b.at_least(level + 1), value, level};
  };
  if (choice == 1) return binary(" - ", 3, a.value - b.value);
  if (choice == 2) return binary("*", 4, a.value * b.value);
  if (choice == 3) return binary(" < ", 2, a.value < b.value ? 1 : 0);
  if (choice == 4) return binary("|", 1, a.value != 0 || b.value != 0 ? 1 : 0);
  if (choice == 5)
    return {fmt::format("max({},-{})", a.text, b.at_least(9)), std::max(a.value, -b.value)};
  const RandomFormula c = random_formula(random, depth - 1);
  return {fmt::format("{} if {} else {}", a.at_least(1), b.at_least(1), c.text),
          b.value != 0 ? a.value : c.value, 0};
}

TEST_F(Formula, RandomOnesHaveTheirValue) {
  std::mt19937 random(16);
  for (int round = 0; round < 300; ++round) {
    const RandomFormula formula = random_formula(random, 4);
    ASSERT_EQ(value(fmt::format("({}) + cycles", formula.text), {{"cycles", 5}}), formula.value + 5)
        << formula.text;
    std::string damaged = formula.text;
    damaged[random() % damaged.size()] = "(),#@ i"[random() % 7];
    const std::string outcome = refusal(damaged);
    ASSERT_TRUE(outcome == "no error" || outcome.starts_with("metric 'm': ")) << outcome;
  }
}

void expect_topdown(const std::string& cpuid, const Counts& counts, bool only_counts = true) {
  const Counts values = values_of("TopDown", {.cpuid = cpuid}, counts, only_counts);
  for (const auto& [name, share] : Counts{{"retiring", 40},
                                          {"bad_speculation", 10},
                                          {"frontend_bound", 20},
                                          {"backend_bound", 30}})
    EXPECT_NEAR(values.at(name), share, 1e-9) << cpuid << ' ' << name;
}

TEST(BuiltIn, TopdownOnIntel) {
  Counts fractions{{"topdown-retiring", 400},
                   {"topdown-bad-spec", 100},
                   {"topdown-fe-bound", 200},
                   {"topdown-be-bound", 300}};
  expect_topdown("GenuineIntel-6-AF-3", fractions);  // Sierra Forest.
  fractions["topdown-fe-bound"] += fractions["int_misc.uop_dropping"] = 30;
  fractions["topdown-bad-spec"] -= 30;
  expect_topdown(kSapphireRapids, fractions);
  expect_topdown("GenuineIntel-6-97-2", fractions);
  fractions["topdown-be-bound"] -= 5 * (fractions["int_misc.clears_count"] = 2);
  fractions["topdown-bad-spec"] += 10;
  expect_topdown("GenuineIntel-6-6A-6", fractions);
  expect_topdown(kSapphireRapids,
                 {{"topdown.slots_p", 1000},
                  {"uops_retired.slots", 400},
                  {"idq_bubbles.core", 230},
                  {"int_misc.uop_dropping", 30},
                  {"topdown.backend_bound_slots", 300}},
                 false);
}

TEST(BuiltIn, TopdownOnAmd) {
  for (const auto& [cpuid, width] :
       Counts{{"AuthenticAMD-25-11-1", 6}, {"AuthenticAMD-26-2-1", 8}}) {
    expect_topdown(cpuid, {{"ls_not_halted_cyc", 2400 / width},
                           {"ex_ret_ops", 960},
                           {"de_src_op_disp.all", 1200},
                           {"de_no_dispatch_per_slot.no_ops_from_frontend", 480},
                           {"de_no_dispatch_per_slot.backend_stalls", 720}});
  }
}

TEST(BuiltIn, TopdownOnNeoverse) {
  const auto counts = [](double width, Counts more) {
    more.insert({{"cpu_cycles", 4000 / width},
                 {"op_retired", 8},
                 {"op_spec", 10},
                 {"stall_slot", 2000},
                 {"stall_slot_backend", 1200}});
    return more;
  };
  expect_topdown("0x410fd830",
                 counts(10, {{"stall_slot_frontend", 900}, {"stall_frontend_flush", 10}}));
  expect_topdown("0x410fd8e0",
                 counts(5, {{"stall_slot_frontend", 850}, {"stall_frontend_flush", 10}}));
  expect_topdown("0x410fd400", counts(8, {{"stall_slot_frontend", 832}, {"br_mis_pred", 1}}));
  expect_topdown(
      "0x410fd4f0",
      counts(8, {{"stall_slot_frontend", 808}, {"stall_slot_backend", 1224}, {"br_mis_pred", 1}}));
  expect_topdown(
      "0x410fd493",
      counts(5, {{"stall_slot_frontend", 805}, {"stall_slot_backend", 1215}, {"br_mis_pred", 1}}));
  expect_topdown("0x410fd490", counts(5, {{"stall_slot_frontend", 1605},
                                          {"stall_slot", 2800},
                                          {"stall_slot_backend", 1215},
                                          {"br_mis_pred", 1}}));
}

TEST(BuiltIn, RatiosAndCpusThatLackThem) {
  EXPECT_EQ(values_of("ipc,branch_mpki", {.cpuid = "0x004e1202"},
                      {{"cycles", 1000}, {"instructions", 2000}, {"branch-misses", 8}}),
            (Counts{{"ipc", 2}, {"branch_mpki", 4}}));
  for (const char* cpuid : {"GenuineIntel-6-5E-3", "AuthenticAMD-25-1-1", "0x410fd0c0"}) {
    const Result<Selection> selection = Selection::of({"topdown"}, {.cpuid = cpuid}, false);
    ASSERT_THAT(test::error_of(selection), HasSubstr("lacks the events for it")) << cpuid;
    EXPECT_TRUE(selection.error().is_unsupported);
  }
}

TEST(Sampled, AValueNeedsEnoughSamples) {
  const Selection selection =
      must(Selection::of({"branch_mpki"}, {.cpuid = kSapphireRapids}, false));
  profile::Builder builder;
  const auto row = [&](const char* function, uint64_t samples, uint64_t period) {
    return profile::Row{
        .key = {builder.intern(function)}, .samples = samples, .total = samples * period};
  };
  builder.add_event(
      {.name = "instructions",
       .keys = {"sym"},
       .rows = {row("hot", 400, 1000), row("exact", 400, 1000), row("rare", 3, 1000)}});
  builder.add_event({.name = "branch-misses",
                     .keys = {"sym"},
                     .rows = {row("hot", 400, 10), row("rare", 2, 10)}});
  profile::Profile profile = std::move(builder).finish();
  evaluate(selection, profile);
  const auto& rows = profile.metrics.at(0).rows;
  EXPECT_EQ(rows.at({"hot"}).number, 10);
  EXPECT_NEAR(rows.at({"hot"}).error, 10 * std::sqrt(2.0 / 400), 0.03);
  EXPECT_EQ(rows.at({"exact"}).number, 0);
  EXPECT_EQ(rows.at({"rare"}), profile::Metric::Value{.has_too_few_samples = true});
}

// tools/update-events runs this one.
TEST(KernelTree, EveryFormulaParses) {
  const char* tree = std::getenv("BPFSAMP_KERNEL_TREE");
  if (tree == nullptr) GTEST_SKIP() << "needs a kernel's sources in $BPFSAMP_KERNEL_TREE";
  std::set<std::string> lines;
  for (const Arch arch : {Arch::kX86, Arch::kArm64, Arch::kPowerPc}) {
    const std::string folder = must(events::find_perf_folder(tree, arch));
    for (const events::MapfileRow& row :
         must(events::parse_mapfile(must(read_file(folder + "/mapfile.csv")), folder))) {
      const std::string table =
          must(events::convert_perf_table(folder, row.table, events::Descriptions::kKeep));
      for (const std::string_view line : split(table, '\n')) {
        const std::vector<std::string_view> cells = split(line, '\t');
        if (cells[1] != "metric" || !lines.insert(row.table + std::string(line)).second) continue;
        EXPECT_EQ(test::error_of(query::parse_formula({cells[0], cells.at(2)})), "no error")
            << row.table;
      }
    }
  }
  fmt::print("{} formulas\n", lines.size());
  EXPECT_GT(lines.size(), 1000);
}

}  // namespace
}  // namespace bpfsamp::metrics

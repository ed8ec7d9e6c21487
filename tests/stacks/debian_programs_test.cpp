// Programs as Debian ships them: stripped, optimized and without frame pointers.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "stacks/stack_checks.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

// Kernel-mode samples count too: they have a user stack beneath.
void expect_whole_stacks(const std::string& program, const std::string& arguments) {
  SKIP_UNLESS_SAMPLING();
  if (!has_program(program)) GTEST_SKIP() << "needs " << program;
  const ReportEvent event =
      sample({"-e", "cpu-clock", "-F", "1999", "--by", "stack", "--", "sh", "-c",
              fmt::format("exec {} {} >/dev/null", program, arguments)});
  expect_stacks(event, "*", "[![]*");
  // The mark alone would not show a walk that ended early and claimed to be whole.
  uint64_t user = 0;
  uint64_t from_entry = 0;
  Tally others;
  for (const ReportRow& row : event.rows) {
    if (row.stack.empty() || row.stack[0].ends_with("_[k]")) continue;
    user += row.samples;
    const bool in_loader =
        row.stack[0].starts_with("ld-") || row.stack[0].find("_start") != std::string::npos;
    if (in_loader || (row.stack.size() > 1 && row.stack[1].starts_with("__libc_start_main"))) {
      from_entry += row.samples;
    } else {
      others[row.key.at("stack")] += row.samples;
    }
  }
  EXPECT_GE(from_entry * 100, user * 99) << heaviest(others);
}

TEST(DebianPrograms, Gxx) {
  const TempDir dir;
  const std::string source = dir.write("a.cpp", R"(
    #include <map>
    #include <string>
    int f(std::map<std::string, std::map<int, std::string>> m) { return m["a"][1].size(); }
  )");
  expect_whole_stacks("/usr/bin/g++", fmt::format("-O2 -c {} -o {}", source, dir / "a.o"));
}

TEST(DebianPrograms, CompilersStayInTheKernel) {
  SKIP_UNLESS_SAMPLING();
  const TempDir dir;
  const std::string source = dir.write("a.cpp", R"(
    #include <regex>
    bool f(const std::string& s) { return std::regex_match(s, std::regex(s)); }
  )");
  for (const char* compiler : {"g++", "clang++"}) {
    const ReportEvent event =
        sample({"-e", "cpu-clock", "-F", "4999", compiler, "-O2", "-c", source, "-o", dir / "a.o"});
    EXPECT_LE(event.details.at("unwound_in_userspace") * 20, event.counted)
        << compiler << event.text;
  }
}

TEST(DebianPrograms, Xz) { expect_whole_stacks("/usr/bin/xz", "-T1 -c /usr/bin/bash"); }

TEST(DebianPrograms, Perl) {
  expect_whole_stacks("/usr/bin/perl", R"(-e 'my %h; for my $i (1..300000) {
      my $s = "key$i"; $s =~ s/(\d)(\d)/$2$1/g; $h{$s} = [$i] } print for sort keys %h')");
}

TEST(DebianPrograms, Python) {
  expect_whole_stacks("/usr/bin/python3", R"sh(-c 'import json, re
for i in range(30): re.findall(r"\d+", json.dumps(sorted({str(k): [k] for k in range(20000)}.items())))')sh");
}

TEST(DebianPrograms, Sqlite) {
  expect_whole_stacks("/usr/bin/sqlite3", R"(:memory: 'create table t as
      with recursive c(x) as (select 1 union all select x + 1 from c limit 300000)
      select x, hex(x * 7919 % 10007) y from c;
      create index i on t(y); select y, sum(x) from t group by y order by 2;')");
}

}  // namespace
}  // namespace bpfsamp::test

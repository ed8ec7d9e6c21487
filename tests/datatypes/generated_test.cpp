// The truth of a sample is the member at its address, as the program itself tells it.
#include <iostream>
#include <sstream>

#include <absl/strings/str_split.h>

#include "fixture.h"
#include "generator.h"

namespace bpfsamp::test {
namespace {

struct Told {
  uint64_t start = 0;
  uint64_t size = 0;
  std::string type;
  std::string member;  // "-" for a base class.
};

struct Score {
  uint64_t right = 0;
  uint64_t wrong = 0;
  uint64_t all = 0;
  std::string misses;
};

// The path to the byte from each struct around it, since a function may see only an inner one.
std::map<std::string, std::string> paths_to(const std::vector<Told>& members, uint64_t address) {
  std::map<std::string, std::string> paths;
  std::string path;
  for (size_t left = members.size(); left > 0; --left) {
    const Told& told = members[left - 1];
    if (address - told.start >= told.size) continue;
    // A derived class may use the padding at the end of its base, and is told of later.
    if (told.member == "-" && !path.empty() && paths.contains(told.type)) continue;
    if (told.member != "-") path = path.empty() ? told.member : told.member + '.' + path;
    paths[told.type] = path;
  }
  return paths;
}

enum class Verdict { kRight, kVague, kWrong };

Verdict verdict_on(const std::string& field, const std::string& truth, uint64_t size) {
  // A wide access starts with the first member that it lists, and may cover all of a small struct.
  std::string first = field.substr(0, field.find('+'));
  std::erase(first, '{');
  const bool is_list = field.find('+') != std::string::npos;
  const bool has_unused = field.find('_') != std::string::npos;
  if (!has_unused &&
      (first == truth || (truth.starts_with(first + '.') && (is_list || size <= 16))))
    return Verdict::kRight;
  const std::vector<std::string> names = absl::StrSplit(field, absl::ByAnyChar(".{}+|"));
  const bool is_listed = std::ranges::count(names, truth.substr(truth.rfind('.') + 1)) > 0;
  return is_listed && field.find_first_of("+|") != std::string::npos ? Verdict::kVague
                                                                     : Verdict::kWrong;
}

void judge(const ReportRow& row, const std::vector<Told>& members, Score& score) {
  const std::map<std::string, std::string> paths =
      paths_to(members, parse_number(row.key.at("addr")).value());
  if (paths.empty()) return;
  std::string type = row.key.at("data_type");
  std::string field = row.key.at("data_field");
  // The generator's own wrapper.
  if (type.starts_with("app::Page<[app::")) {
    type = type.substr(11, type.find(';') - 11);
    field.erase(0, strlen("__0[]."));
  }
  const auto truth = paths.find(type.substr(type.find_last_of(" :") + 1));
  const Verdict verdict =
      field == "[none]" ? Verdict::kVague
      : truth == paths.end()
          ? Verdict::kWrong
          : verdict_on(field, truth->second, parse_number(row.key.at("data_size")).value());
  score.all += row.samples;
  score.right += verdict == Verdict::kRight ? row.samples : 0;
  score.wrong += verdict == Verdict::kWrong ? row.samples : 0;
  if (verdict == Verdict::kRight) return;
  score.misses +=
      fmt::format("{} in {} at {}: {} {}, not {} {}\n",
                  verdict == Verdict::kWrong ? "WRONG" : "vague", row.key.at("sym"),
                  row.key.at("ip"), type, field, paths.rbegin()->first, paths.rbegin()->second);
}

struct Build {
  const char* name;
  Language language;
  const char* compiler;
  const char* options;
  const char* afterwards = "true";
};

void PrintTo(const Build& build, std::ostream* out) { *out << build.name; }

constexpr Build kBuilds[] = {
    {"Gcc", Language::kC, "gcc", "-O2 -g"},
    {"GccDwarf4Fixed", Language::kC, "gcc",
     "-O2 -gdwarf-4 -fno-pie -no-pie -fno-omit-frame-pointer"},
    {"GccCppSplit", Language::kCpp, "g++", "-O2 -g -gsplit-dwarf"},
    {"GccCppPackage", Language::kCpp, "g++", "-O2 -gdwarf-4 -gsplit-dwarf",
     "dwp -e app && rm *.dwo"},
    {"GccCppTypeUnits", Language::kCpp, "g++", "-O3 -gdwarf-4 -fdebug-types-section"},
    {"GccDebugFile", Language::kC, "gcc", "-O2 -g -flto",
     "objcopy --only-keep-debug --compress-debug-sections app app.debug && objcopy -g "
     "--add-gnu-debuglink=app.debug app"},
    {"Clang", Language::kC, "clang", "-O2 -gdwarf-5"},
    {"ClangCppDwarf4", Language::kCpp, "clang++", "-O2 -gdwarf-4 -fno-omit-frame-pointer"},
    {"ClangCppSplit", Language::kCpp, "clang++", "-O2 -gdwarf-5 -gsplit-dwarf -ffunction-sections"},
    {"ClangSplitPic", Language::kC, "clang", "-O2 -gdwarf-5 -gsplit-dwarf -fPIC"},
    {"Rust", Language::kRust, "rustc", "-O -g"},
};

class Generated : public DataTypes, public testing::WithParamInterface<Build> {
 protected:
  Score score_of(uint32_t seed) {
    const Build& build = GetParam();
    const std::string name = build.language == Language::kC     ? "app.c"
                             : build.language == Language::kCpp ? "app.cpp"
                                                                : "app.rs";
    folder.write(name, generate_program(build.language, seed));
    in_folder(fmt::format("gcc -O1 -c {}", source("watcher.c")));
    in_folder(
        build.language == Language::kRust
            ? fmt::format("rustc {} -C link-arg=watcher.o -C link-arg=-lc app.rs", build.options)
            : fmt::format("{0} {1} -w -c {2} && {0} {1} app.o watcher.o -Wl,-z,now -o app",
                          build.compiler, build.options, name));
    in_folder(build.afterwards);
    const ReportEvent event = sample(
        {"-e", "page-faults:u", "--max-keys", "1000000", "--filter",
         "dso == 'app' && sym ~ '*f[0-9]*'", "--by", "addr,ip,sym,data_type,data_field,data_size",
         "--", "sh", "-c", fmt::format("exec {} 3>{}", folder / "app", folder / "truth")});
    std::vector<Told> members;
    std::istringstream truth(must(read_file(folder / "truth")));
    for (Told told; truth >> told.start >> told.size >> told.type >> told.member;)
      members.push_back(told);
    Score score;
    for (const ReportRow& row : event.rows) judge(row, members, score);
    return score;
  }
};

// BPFSAMP_SEEDS=N tries more programs.
TEST_P(Generated, NineInTenAreRightAndUnderOneInAHundredWrong) {
  SKIP_UNLESS_SAMPLING();
  if (shell(fmt::format("{} --version", GetParam().compiler)).status != 0)
    GTEST_SKIP() << "needs " << GetParam().compiler;
  const char* seeds = getenv("BPFSAMP_SEEDS");
  Score sum;
  for (uint64_t i = 0; i < parse_number(seeds == nullptr ? "" : seeds).value_or(1); ++i) {
    const auto seed = static_cast<uint32_t>((100 * i) + (strlen(GetParam().name) * 3) +
                                            strlen(GetParam().options));
    const Score score = score_of(seed);
    sum = {sum.right + score.right, sum.wrong + score.wrong, sum.all + score.all,
           fmt::format("{}seed {}:\n{}", sum.misses, seed, score.misses)};
  }
  std::cout << fmt::format("{}: {} samples, {} right, {} wrong\n", GetParam().name, sum.all,
                           sum.right, sum.wrong);
  EXPECT_GT(sum.all, 300U);
  EXPECT_GE(sum.right * 10, sum.all * 9) << sum.misses;
  EXPECT_LT(sum.wrong * 100, sum.all) << sum.misses;
}

INSTANTIATE_TEST_SUITE_P(, Generated, testing::ValuesIn(kBuilds),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace bpfsamp::test

#include <regex>

#include "fixture.h"
#include "query/plan.h"

namespace bpfsamp::test {
namespace {

using testing::ContainsRegex;
using testing::Pair;

constexpr char kLineKeys[] = "data_type,data_field,data_offset,data_size,data_access,addr,sym";

std::vector<std::string> titles_of(const query::Request& request) {
  std::vector<std::string> titles;
  for (const query::Column& column : must(query::compile(request, Arch::kX86)).columns)
    titles.push_back(column.title);
  return titles;
}

TEST(DataKeys, AreKeysOnly) {
  for (const char* filter : {"data_type == 'struct a'", "data_field ~ 'b*'", "data_offset > 8"}) {
    const Error error = query::compile({.filter = filter}, Arch::kX86).error();
    EXPECT_THAT(error.cause, ContainsRegex("data_[a-z]+ can only be a key"));
  }
}

TEST(DataKeys, OtherArchitecturesAreRefused) {
  EXPECT_THAT(query::compile({.by = {"data_field"}}, Arch::kArm64).error().cause,
              HasSubstr("'data_field' needs an x86-64 machine"));
}

TEST(DataKeys, OnlyAQueryForTheFieldsOfHitmLoadsGetsMore) {
  const std::string hitm = "mem.snoop == 'HITM'";
  EXPECT_EQ(
      fmt::format("{}", fmt::join(titles_of({hitm, {"data_type,data_field"}, "", true}), ",")),
      kLineKeys);
  EXPECT_THAT(titles_of({hitm, {"data_field"}, "", false}), ElementsAre("data_field"));
  EXPECT_THAT(titles_of({hitm, {"data_type"}, "", true}), ElementsAre("data_type"));
  EXPECT_THAT(titles_of({"mem.snoop == 'hit'", {"data_field"}, "", true}),
              ElementsAre("data_field"));
}

class Sampled : public DataTypes {
 protected:
  void SetUp() override {
    DataTypes::SetUp();
    SKIP_UNLESS_SAMPLING();
  }
  void build(const std::string& path) const {
    in_folder("gcc -O2 -g -no-pie -pthread -o app " + path);
  }
  [[nodiscard]] uint64_t address_of(const std::string& symbol) const {
    return std::stoull(
        in_folder(fmt::format("nm -P app | awk '$1 == \"{}\" {{print $3}}'", symbol)), nullptr, 16);
  }
  [[nodiscard]] std::string breakpoint(const std::string& symbol, uint64_t offset) const {
    return fmt::format("mem:{:#x}/8:rw:u", address_of(symbol) + offset);
  }
};

TEST_F(Sampled, EventsWhoseIpIsNoAccessAreRefused) {
  for (const char* event : {"cpu-clock", "context-switches", "mem:0x401000:x"}) {
    const Outcome outcome = run_bpfsamp({"run", "-e", event, "--by", "comm,data_field", "true"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err,
                HasSubstr(fmt::format("the event '{}' does not supply 'data_field'", event)));
    EXPECT_THAT(outcome.err, HasSubstr("page-faults"));
  }
}

TEST_F(Sampled, ABreakpointNamesTheInstructionBeforeItsIp) {
  build(source("sharing.c"));
  const ReportEvent event =
      sample({"-e", breakpoint("shared", 8), "--by", kLineKeys, folder / "app", "500"});
  ASSERT_EQ(event.rows.size(), 1U);
  EXPECT_EQ(event.rows[0].samples, 500U);
  EXPECT_THAT(event.rows[0].key, testing::IsSupersetOf(std::map<std::string, std::string>{
                                     {"data_type", "struct stats"},
                                     {"data_field", "produced"},
                                     {"data_offset", "8"},
                                     {"data_size", "8"},
                                     {"data_access", "read-write"}}));
}

TEST_F(Sampled, ServeHasThemAsLabels) {
  if (!has_program("curl")) GTEST_SKIP() << "needs curl";
  build(source("sharing.c"));
  const Child program(
      {"sh", "-c",
       fmt::format("until [ -e {0}/go ]; do sleep 0.05; done; {0}/app 70; sleep 100",
                   folder.path())});
  const Child server({build_path("bpfsamp"), "serve", "--listen", "127.0.0.1:0", "-p",
                      std::to_string(program.pid()), "--children", "-e", breakpoint("shared", 8),
                      "-c", "1", "--by", "data_type,data_field"});
  std::smatch url;
  std::string said;
  ASSERT_TRUE(eventually([&] {
    return std::regex_search(said = server.err(), url, std::regex("http://127.0.0.1:[0-9]+"));
  })) << said;
  folder.write("go", "");
  std::string page;
  const std::regex series(
      R"(bpfsamp_samples_total\{[^}]*data_type="struct stats",data_field="produced"[^}]*\} 70\n)");
  EXPECT_TRUE(eventually([&] {
    return std::regex_search(page = shell("curl -s --noproxy '*' " + url.str() + "/metrics").out,
                             series);
  })) << page;
}

TEST_F(Sampled, ATrapAmidAStringInstructionIsNotBlamedOnTheOneBefore) {
  build(folder.write("app.c", R"(
    struct pair { long a, b; } one;
    char bytes[64];
    __attribute__((noipa)) void clear(struct pair* p, char* to, long count) {
      __asm__ volatile("movq $1, %2; rep stosb" : "+D"(to), "+c"(count), "=m"(p->b) : "a"(0) : "memory");
    }
    int main(void) { clear(&one, bytes, 24); })"));
  EXPECT_THAT(
      sample({"-e", breakpoint("bytes", 0), "--by", "data_field", folder / "app"}).by("data_field"),
      ElementsAre(Pair("[none]", testing::Gt(0U))));
}

TEST_F(Sampled, AFaultForTheCodeItselfIsNoAccess) {
  build(folder.write("app.c", R"(
    #include <sys/mman.h>
    struct pair { long a, b; } one = {1, 0};
    __attribute__((noipa, aligned(4096), section("own"))) long get(struct pair* p) { return p->b; }
    int main(void) { one.a = madvise(get, 4096, MADV_DONTNEED); return get(&one); })"));
  EXPECT_THAT(sample({"-e", "page-faults", "--filter", "sym == 'get'", "--by", "data_field",
                      folder / "app"})
                  .by("data_field"),
              ElementsAre(Pair("[none]", 1)));
}

TEST_F(Sampled, LinesThatHoldTheSamePartOfATypeAreAddedUp) {
  build(source("watcher.c") + ' ' + folder.write("app.c", R"(
    struct node { long key; char gap[64]; long count; char rest[48]; };
    void* new_pages(long), watch(void*, long);
    __attribute__((noipa)) void visit(struct node* node) { node->count = node->key; }
    int main(void) {
      struct node* nodes = new_pages(4096);
      watch(nodes, 4096);
      for (int i = 0; i < 5; ++i) visit(nodes + i);
    })"));
  const std::string table = run_bpfsamp({"run", "-e", "page-faults", "--filter", "sym == 'visit'",
                                         "--by", kLineKeys, folder / "app"})
                                .out;
  EXPECT_THAT(table, ContainsRegex("000 and 4 like it, struct node: 5 samples\n\n[^\n]*\n +0 +0 +8 "
                                   "+5 +key +visit \\(5\\) +-\n"));
  EXPECT_THAT(table, ContainsRegex("040 and 4 like it, struct node: 5 samples\n\n[^\n]*\n +8 +72 "
                                   "+8 +5 +count +- +visit \\(5\\)\n"));
}

TEST_F(Sampled, TheTableOfCacheLinesAddsUpEventsAndSurvivesSaving) {
  build(source("sharing.c"));
  const std::string events = fmt::format("{},{},{}", breakpoint("shared", 0),
                                         breakpoint("shared", 8), breakpoint("shared", 16));
  ASSERT_EQ(run_bpfsamp({"run", "-e", events, "--by", kLineKeys, "-o", folder / "out.json",
                         folder / "app", "300"})
                .status,
            0);
  const std::string table = run_bpfsamp({"report", folder / "out.json"}).out;
  EXPECT_THAT(table, HasSubstr(fmt::format("Cache line {:#x}, struct stats: 1,200 samples",
                                           address_of("shared"))));
  EXPECT_THAT(table,
              ContainsRegex(" 0 +0 +8 +300 +limit +check \\(300\\) +-\n"
                            " +8 +8 +8 +300 +produced +produce \\(300\\) +produce \\(300\\)\n"
                            " +16 +16 +8 +600 +consumed +consume \\(300\\) +consume \\(600\\)\n"));
}

}  // namespace
}  // namespace bpfsamp::test

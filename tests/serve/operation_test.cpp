#include <linux/bpf.h>
#include <sys/syscall.h>

#include <csignal>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "fixture.h"
#include "serve/watched_files.h"

namespace bpfsamp::test {
namespace {

using OperationTest = ServeTest;

const std::string kFaultsConfig = R"(
event = "page-faults"
period = 1
filter = 'sym ~ "hot_*" && comm != "a#b, c"'  # Neither the hash nor the comma ends the value.
)";

Outcome check_config(const std::string& text) {
  const TempDir scratch;
  return run_bpfsamp({"serve", "--check", "--config", scratch.write("c.toml", text)});
}

TEST(Config, CheckAcceptsFilesAsPeopleWriteThem) {
  for (const std::string& text :
       {std::string(), kFaultsConfig, read_file(source_path("tools/deploy/bpfsamp.toml")).value(),
        std::string("\xef\xbb\xbfMax_Series = '10'\r\nlisten = 9000\r\nseries-idle = 1.5\r\n"),
        std::string("frequency = 9\n[query.a]\nperiod = 100000\nby = [\n 'comm',\n 'cpu',\n]\n")}) {
    const Outcome outcome = check_config(text);
    EXPECT_EQ(outcome.status, 0) << text << outcome.err;
  }
}

TEST(Config, CheckNamesTheMistake) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\nfrequncy = 9", "c.toml:2: 'frequncy' is not a known key"},
      {"[query.a]\nfitler = '1'", "did you mean 'filter'?"},
      {"[queries.a]\nby = 'comm'", "'queries' is not a known key"},
      {"[query.a]\nlisten = ':1'", "move it above"},
      {"[query]\nby = 'comm'", "[query.cpu]"},
      {"by = 'comm'\nBy = 'cpu'", "is given twice"},
      {"\n\nby = comm", "c.toml:3:"},
      {"container = []", "is empty"},
      {"cgroup = ''", "is empty"},
      {"insecure = 'no'", "true or false"},
      {"hist = ['cpu', 'pid']", "one value"},
      {"[query.a]\nby = 'colour'", "query 'a'"},
      {"event = 'no-such-event'", "no-such-event"},
      {"max-series = 0", "--max-series"},
      {"listen = 'localhost'", "not an address with a port"},
      {"listen = ':9747'", "can be reached from other machines"},
      {"tls-key = '/dev/null'", "both --tls-cert and --tls-key"},
      {"token-file = '/dev/null'", "does not hold a token"},
      {"push = 'localhost:4040'", "not an HTTP or HTTPS URL"},
      {"push = 'http://me:secret@store.invalid'", "plain text"},
      {"push-label = 'a b=c'", "NAME=VALUE"},
  };
  for (const auto& [text, complaint] : cases) {
    const Outcome outcome = check_config(text);
    EXPECT_EQ(outcome.status, 2) << text;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(complaint), Not(HasSubstr("me:secret")))) << text;
  }
}

TEST_F(OperationTest, ReloadChangesQueriesKeepsCountersAndSurvivesABadFile) {
  const std::string stays = kFaultsConfig + "[query.stays]\nby = 'sym'\n";
  const std::string config = files_.write("c.toml", stays + "[query.edited]\n[query.goes]\n");
  serve({"--config", config});
  const std::string web = container("web");
  fault(web, 10);
  EXPECT_EQ(scrape().sum(kSamples, {{"query", "goes"}, {"container", "web"}}), 10);
  const Fd pull = ask("/debug/pprof/profile?seconds=200&query=goes");
  sync();

  fault(web, 10);
  files_.write("c.toml", stays + "[query.edited]\ncontainer = 'w*'\n[query.new]\n");
  EXPECT_THAT(reload(), HasSubstr("reloaded"));
  EXPECT_EQ(read_reply(pull).status, 200);
  fault(web, 10);
  Metrics page = scrape();
  EXPECT_EQ(page.sum(kSamples, {{"query", "stays"}, {"sym", "hot_alpha"}}), 30) << page.text;
  EXPECT_EQ(page.sum(kSamples, {{"query", "edited"}}), 30);
  EXPECT_EQ(page.sum(kSamples, {{"query", "new"}}), 10);
  EXPECT_THAT(page.text, Not(HasSubstr("goes")));

  // The second passes every check, and fails only when its sampler starts.
  for (const char* bad : {"nonsense", "[query.first]\n[query.second]\npid = 2147483647\n"}) {
    files_.write("c.toml", kFaultsConfig + bad);
    EXPECT_THAT(reload(), HasSubstr("keeping the previous"));
  }
  fault(web, 10);
  page = scrape();
  EXPECT_EQ(page.sum(kSamples), 40 + 40 + 20);
  EXPECT_EQ(page.sum("bpfsamp_config_last_reload_successful"), 0);
  REQUIRE_PROGRAM("promtool");
  EXPECT_EQ(lint_metrics(page.text), "");
}

TEST_F(OperationTest, PicksUpAFileThatIsCreatedOrWhoseLinkIsSwapped) {
  // As the kubelet lays out a ConfigMap.
  const auto publish = [this](const std::string& version, const std::string& text) {
    files_.write(version + "/c.toml", text);
    shell(fmt::format("cd {} && ln -s {} new && mv -T new data && ln -s data/c.toml", files_.path(),
                      version));
  };
  const auto has = [this](const std::string& metric, const Labels& labels) {
    return scrape().sum(metric, labels) == 1;
  };
  serve({"--optional-config", files_ / "c.toml", "-e", "page-faults"});
  publish("1", "[query.first]");
  EXPECT_TRUE(eventually([&] { return has("bpfsamp_query_up", {{"query", "first"}}); }));
  publish("2", "[query.second]\nfitler = '1'");
  EXPECT_TRUE(eventually([&] { return !has("bpfsamp_config_last_reload_successful", {}); }));
  EXPECT_TRUE(has("bpfsamp_query_up", {{"query", "first"}}));
  publish("3", "[query.third]");
  EXPECT_TRUE(eventually([&] { return has("bpfsamp_query_up", {{"query", "third"}}); }));
  EXPECT_TRUE(has("bpfsamp_config_last_reload_successful", {}));
}

TEST_F(OperationTest, PicksUpARenewedCertificateAndToken) {
  REQUIRE_PROGRAM("curl");
  REQUIRE_PROGRAM("openssl");
  make_certificate("live");
  make_certificate("renewed");
  serve(kCountFaults + Arguments{"--tls-cert", files_ / "live.crt", "--tls-key",
                                 files_ / "live.key", "--token-file",
                                 files_.write("token", "old")});
  const auto is_answered = [this](const std::string& token) {
    return run({"curl", "-f", "--noproxy", "*", "--cacert", files_ / "renewed.crt",
                "--oauth2-bearer", token, fmt::format("https://127.0.0.1:{}/metrics", port_)})
               .status == 0;
  };
  EXPECT_FALSE(is_answered("old"));
  shell("cd " + files_.path() + " && cp renewed.crt live.crt && cp renewed.key live.key");
  EXPECT_TRUE(eventually([&] { return is_answered("old"); })) << server_->err();
  files_.write("token", "new");
  EXPECT_TRUE(eventually([&] { return is_answered("new"); })) << server_->err();
}

TEST(WatchedFiles, WaitsUntilAChangeHasSettledAndIgnoresAFileThatWent) {
  using enum serve::WatchedFiles::State;
  const TempDir folder;
  serve::WatchedFiles files;
  files.add(folder.write("a", "1"));
  files.add(folder.write("b", "1"));
  EXPECT_EQ(files.look(), kUnchanged);
  for (const char* step : {"truncate -s0 ", "rm "}) {
    shell(step + folder / "a");
    folder.write("b", step);
    EXPECT_EQ(files.look(), kUnchanged) << step;
  }
  for (const char* text : {"12", "123"}) {
    folder.write("a", text);
    EXPECT_EQ(files.look(), kChanging) << text;
  }
  EXPECT_EQ(files.look(), kChanged);

  shell("mkfifo " + folder / "pipe");
  files.add(folder / "pipe");
  EXPECT_EQ(files.look(), kUnchanged);
}

TEST_F(OperationTest, AskingForAReloadTellsWhetherItWorked) {
  serve({"--config", files_.write("c.toml", kFaultsConfig)});
  const auto ask = [](pid_t pid) {
    return run_bpfsamp({"serve", "--reload", std::to_string(pid)});
  };
  // No check finds this before the sampler starts.
  files_.write("c.toml", kFaultsConfig + "pid = 2147483647");
  EXPECT_EQ(ask(server_->pid()).status, 1);
  files_.write("c.toml", kFaultsConfig + "[query.new]");
  EXPECT_EQ(ask(server_->pid()).status, 0);
  EXPECT_EQ(scrape().sum("bpfsamp_query_up", {{"query", "new"}}), 1);

  Child other({"sleep", "60"});
  EXPECT_THAT(ask(other.pid()).err, HasSubstr("is not a bpfsamp serve"));
  other.signal(SIGTERM);
  EXPECT_EQ(other.wait().status, 128 + SIGTERM);
}

TEST_F(OperationTest, BuildInfoNamesTheBinary) {
  serve(kCountFaults);
  const auto last_word = [](const std::string& text) {
    return std::string(split(text, ' ').back());
  };
  const Labels labels = {
      {"version", last_word(run_bpfsamp({"--version"}).out)},
      {"build_id",
       last_word(shell("readelf -n " + build_path("bpfsamp") + " | grep 'Build ID'").out)}};
  EXPECT_EQ(scrape().sum("bpfsamp_build_info", labels), 1);
}

TEST_F(OperationTest, FollowsItsCgroupWhenThatIsMadeAgain) {
  serve(kCountFaults);
  fault(top_->path(), 10);
  ASSERT_TRUE(eventually([this] { return rmdir(top_->path().c_str()) == 0; }));
  top_->make("");
  sync();
  fault(top_->path(), 20);
  EXPECT_EQ(scrape().sum(kSamples), 30) << server_->err();
}

TEST_F(OperationTest, ASecondInstanceOnThePortSaysSo) {
  serve(kCountFaults);
  const Outcome second = run(command("serve") + Arguments{"--listen", std::to_string(port_)});
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, HasSubstr("Address already in use"));
}

bool is_in_kernel(bpf_cmd open_by_id, uint32_t id) {
  bpf_attr attr{};
  attr.prog_id = id;
  return Fd(static_cast<int>(syscall(SYS_bpf, open_by_id, &attr, sizeof attr))).valid();
}

TEST_F(OperationTest, SigkillLeavesNothingInTheKernel) {
  serve({"-e", "cpu-clock"});
  std::vector<std::pair<bpf_cmd, uint32_t>> objects;
  const std::string info = shell(fmt::format("cat /proc/{}/fdinfo/*", server_->pid())).out;
  for (const std::string_view line : split(info, '\n')) {
    const uint32_t id = parse_number(line.substr(line.find(':') + 1)).value_or(0);
    if (line.starts_with("prog_id:")) objects.emplace_back(BPF_PROG_GET_FD_BY_ID, id);
    if (line.starts_with("map_id:")) objects.emplace_back(BPF_MAP_GET_FD_BY_ID, id);
  }
  ASSERT_GE(objects.size(), 2);
  for (const auto& [kind, id] : objects) EXPECT_TRUE(is_in_kernel(kind, id));
  server_.reset();
  for (const auto& object : objects) {
    EXPECT_TRUE(eventually([&] { return !is_in_kernel(object.first, object.second); }));
  }
}

// Without CAP_SYS_ADMIN where that can be left out. tests/deploy has the unit itself.
TEST_F(OperationTest, TheServiceUnitsCapabilitiesAreEnoughWithoutRoot) {
  REQUIRE_PROGRAM("setpriv");
  const bool needs_admin =
      std::stoi(read_value("/proc/sys/kernel/perf_event_paranoid").value()) > 2;
  const std::string listed =
      shell("sed -n s/^AmbientCapabilities=//p " + source_path("tools/deploy/bpfsamp.service")).out;
  std::string set = "-all";
  for (const std::string_view name : split(listed, ' ')) {
    if (name != "CAP_SYS_ADMIN" || needs_admin) set += ",+" + lower_case(name.substr(4));
  }
  serve({"-e", "cpu-clock", "-F", "499"},
        {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs",
         "--bounding-set=" + set, "--inh-caps=" + set, "--ambient-caps=" + set});
  const std::string copy = files_ / "deleted";
  run({"cp", burn(), copy});
  const Child load(in_cgroup(
      container("web"),
      {"sh", "-c",
       R"(exec 3< $0; rm $0; /proc/self/fd/3 spin 60000 & exec dd if=/dev/zero of=/dev/null)",
       copy}));
  std::string page;
  EXPECT_TRUE(eventually([&] {
    std::ignore = scrape();
    page = get("/?container=web").body;
    return page.find("hot_alpha") != std::string::npos &&
           page.find("vfs_read") != std::string::npos;
  })) << server_->err();
}

}  // namespace
}  // namespace bpfsamp::test

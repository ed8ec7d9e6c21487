#include "fixture.h"

#include <csignal>
#include <thread>

#include <fmt/core.h>

namespace bpfsamp::test {

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string burn(const std::string& which) { return build_path("tests/serve/burn_" + which); }

std::string lint_metrics(const std::string& page) {
  const TempDir scratch;
  const Outcome outcome = shell("promtool check metrics < " + scratch.write("page", page));
  return outcome.status == 0 ? "" : "failed: " + outcome.out + outcome.err;
}

std::string pprof(const Arguments& arguments) {
  const TempDir scratch;
  const Outcome outcome =
      run(Arguments{"env", "PPROF_TMPDIR=" + scratch.path(), "go", "tool", "pprof"} + arguments);
  return outcome.out + outcome.err;
}

void ServeTest::SetUp() {
  if (geteuid() != 0 || !can_make_cgroups()) GTEST_SKIP() << "needs root and cgroup v2";
  top_.emplace();
}

Arguments ServeTest::command(const std::string& verb) const {
  return {build_path("bpfsamp"), verb, "--cgroup", top_->path(), "--host-root", files_.path()};
}

void ServeTest::serve(const Arguments& options, const Arguments& wrapper) {
  server_.emplace(wrapper + command("serve") + Arguments{"--listen", "127.0.0.1:0"} + options);
  const std::string mark = "://127.0.0.1:";
  std::string said;
  std::ignore = eventually([&] {
    said = server_->err();
    return said.find(mark) != std::string::npos || said.find("error") != std::string::npos;
  });
  if (said.find(mark) == std::string::npos) throw std::runtime_error("no server: " + said);
  port_ = std::stoi(said.substr(said.find(mark) + mark.size()));
}

std::string ServeTest::reload() {
  const size_t before = server_->err().size();
  server_->signal(SIGHUP);
  std::ignore = eventually(
      [&] { return server_->err().find("configuration\n", before) != std::string::npos; });
  return server_->err().substr(before);
}

std::string ServeTest::container(const std::string& name) {
  const std::string id = fmt::format("{:a<64}", 1000 + ++containers_made_);
  files_.write(
      "var/lib/docker/containers/" + id + "/config.v2.json",
      fmt::format(R"({{"Name": "/{0}", "Config": {{"Image": "{0}:1", "Env": ["KEY=hunter2"]}}}})",
                  name));
  return top_->make("system.slice/docker-" + id + ".scope");
}

std::string ServeTest::pod(const std::string& name, const std::string& image) {
  const std::string id = fmt::format("{:a<64}", 1000 + ++containers_made_);
  files_.write("run/containerd/io.containerd.runtime.v2.task/k8s.io/" + id + "/config.json",
               fmt::format(R"({{"annotations": {{"io.kubernetes.cri.container-name": "app",
                   "io.kubernetes.cri.sandbox-namespace": "shop", "io.kubernetes.cri.sandbox-name": "{}",
                   "io.kubernetes.cri.image-name": "{}"}}}})",
                           name, image));
  return top_->make(fmt::format("kubepods/pod{:.8}-52b7-4f30-9e1d-7c3b2a1f8e64/{}", id, id));
}

void ServeTest::fault(const std::string& cgroup, int pages, const std::string& which) {
  ASSERT_EQ(run(in_cgroup(cgroup, {burn(which), "fault", std::to_string(pages)})).status, 0);
}

void ServeTest::make_certificate(const std::string& name) {
  ASSERT_EQ(run({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                 "-nodes", "-subj", "/CN=" + name, "-addext", "subjectAltName=IP:127.0.0.1",
                 "-keyout", files_ / (name + ".key"), "-out", files_ / (name + ".crt")})
                .status,
            0);
}

std::string ServeTest::url(const std::string& path) const {
  return fmt::format("http://127.0.0.1:{}{}", port_, path);
}

Fd ServeTest::ask(const std::string& path, const std::string& headers) const {
  return send_request(port_, fmt::format("GET {} HTTP/1.0\r\n{}\r\n", path, headers));
}

Reply ServeTest::get(const std::string& path, const std::string& headers) const {
  return read_reply(ask(path, headers));
}

// The first may be handled in the same round as those requests, and ahead of them.
void ServeTest::sync() const {
  for (int round = 0; round < 2; ++round) ASSERT_EQ(get("/healthz").status, 200);
}

Metrics ServeTest::scrape() const {
  std::this_thread::sleep_for(std::chrono::milliseconds(110));  // What a scrape may lag.
  const Reply reply = get("/metrics");
  if (reply.status != 200) throw std::runtime_error("no metrics: " + reply.body + server_->err());
  return Metrics(reply.body);
}

}  // namespace bpfsamp::test

#include "server.h"

#include "profilers.h"
#include "support/paths.h"

namespace bpfsamp::benchmark {

Server::Server(const Arguments& options)
    : server_(own_.inside(plain("", {test::build_path("bpfsamp"), "serve", "--listen",
                                     "127.0.0.1:0", "--cgroup", work_.path()})
                              .run(options))) {
  if (!test::eventually([this] { return server_.err().find("http://") != std::string::npos; })) {
    throw std::runtime_error("serve failed: " + server_.err());
  }
  const std::string log = server_.err();
  const size_t start = log.find("http://");
  url_ = log.substr(start, log.find('\n', start) - start);
}

Arguments Server::request(const std::string& path) const {
  return {"curl", "-fsS", "--noproxy", "*", url_ + path};
}

}  // namespace bpfsamp::benchmark

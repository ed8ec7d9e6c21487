#include "support/cgroup.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "base/files.h"

namespace bpfsamp::test {
namespace {

std::string v2_mount() {
  for (const std::string mount : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    if (access((mount + "/cgroup.controllers").c_str(), F_OK) == 0) return mount;
  }
  return {};
}

bool remove_cgroup_tree(const std::string& path) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(path, ignored)) {
    if (entry.is_directory(ignored)) remove_cgroup_tree(entry.path());
  }
  return rmdir(path.c_str()) == 0 || errno == ENOENT;
}

}  // namespace

bool can_make_cgroups() { return access(v2_mount().c_str(), W_OK) == 0; }

TestCgroup::TestCgroup(const std::string& relative) : parent_(v2_mount() + "/bpfsamp-test-XXXXXX") {
  if (!can_make_cgroups() || mkdtemp(parent_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot make a cgroup");
  }
  chmod(parent_.c_str(), 0755);
  path_ = relative.empty() ? parent_ : parent_ + '/' + relative;
  std::filesystem::create_directories(path_);
}

TestCgroup::~TestCgroup() {
  std::ofstream(parent_ + "/cgroup.kill") << "1";
  std::ignore = eventually([this] { return remove_cgroup_tree(parent_); });
}

Arguments TestCgroup::inside(Arguments command) const {
  return in_cgroup(path_, std::move(command));
}

std::string TestCgroup::make(const std::string& relative) const {
  std::string path = path_ + '/' + relative;
  std::filesystem::create_directories(path);
  return path;
}

Arguments in_cgroup(const std::string& path, Arguments command) {
  command.insert(command.begin(),
                 {"sh", "-c", R"(echo $$ > "$0/cgroup.procs" && exec "$@")", path});
  return command;
}

uint64_t cgroup_id(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw std::system_error(errno, std::generic_category());
  return status.st_ino;
}

double cgroup_cpu_seconds(const std::string& path) {
  const std::string statistics = read_file(path + "/cpu.stat").value();
  return std::stod(statistics.substr(statistics.find(' '))) / 1e6;  // "usage_usec N" is first.
}

}  // namespace bpfsamp::test

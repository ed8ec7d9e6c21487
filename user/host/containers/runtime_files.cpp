#include "host/containers/runtime_files.h"

#include <unistd.h>

#include <array>

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/confined_open.h"
#include "base/file_access.h"
#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::containers {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxRuntimeFile = 8 * kMiB;
constexpr size_t kMaxNameBytes = 512;
constexpr size_t kShortestLogId = 12;
constexpr std::array kContainerdTasks = {"/run/containerd/io.containerd.runtime.v2.task",
                                         "/run/k3s/containerd/io.containerd.runtime.v2.task"};

// Not an object unless the file is one. A rootless runtime's files are any user's to replace, so
// they may be pipes or devices, which must not even be opened.
Json read_json(const std::string& path) {
  const Result<Fd> file = open_regular(path);
  if (!file) return {};
  const Result<std::string> text = read_all(file->get(), path, kMaxRuntimeFile);
  return Json::parse(text.value_or(""), nullptr, false);
}

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

// The first of the members that holds text.
std::string text_of(const Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const auto* text = member(object, key).get_ptr<const std::string*>();
    if (text != nullptr && !text->empty()) return text->substr(0, kMaxNameBytes);
  }
  return {};
}

// As Compose begins the names of the service's containers, since projects reuse "web" and "db".
std::string service_of(const Json& labels) {
  const std::string project = text_of(labels, {"com.docker.compose.project"});
  const std::string service = text_of(labels, {"com.docker.compose.service"});
  if (!project.empty() && !service.empty()) return project + '-' + service;
  return text_of(labels, {"com.docker.swarm.service.name"});
}

// Docker's labels and the annotations of an OCI bundle.
RuntimeNames from_labels(const Json& labels) {
  RuntimeNames names{
      text_of(labels,
              {"io.kubernetes.cri.container-name", "io.kubernetes.container.name", "nerdctl/name"}),
      text_of(labels, {"io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName"}),
      text_of(labels, {"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"}),
      text_of(labels, {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"}),
      service_of(labels),
      text_of(labels, {"com.docker.swarm.task.id"})};
  if (text_of(labels, {"io.kubernetes.cri.container-type"}) == "sandbox")
    names.container = kSandbox;
  return names;
}

RuntimeNames from_bundle(const std::string& directory) {
  return from_labels(member(read_json(directory + "/config.json"), "annotations"));
}

void read_storage_index(const std::string& path, auto& by_id) {
  const Json index = read_json(path);
  if (!index.is_array()) return;
  for (const Json& entry : index) {
    const Json& names = member(entry, "names");
    const Json& metadata = member(entry, "metadata");
    if (!names.is_array() || names.empty() || !names[0].is_string()) continue;
    RuntimeNames& found = by_id[text_of(entry, {"id"})];
    found.container = names[0].get<std::string>().substr(0, kMaxNameBytes);
    if (!metadata.is_string()) continue;
    found.image = text_of(Json::parse(metadata.get<std::string>(), nullptr, false), {"image-name"});
  }
}

}  // namespace

RuntimeNames RuntimeFiles::look_up(const Clues& clues) {
  if (!clues.container_id.empty()) {
    for (const auto source :
         {&RuntimeFiles::from_containerd, &RuntimeFiles::from_docker,
          &RuntimeFiles::from_container_storage, &RuntimeFiles::from_container_logs}) {
      if (RuntimeNames names = (this->*source)(clues); !names.container.empty()) return names;
    }
  }
  return clues.pod_uid.empty() ? RuntimeNames{} : from_pod_logs(clues);
}

bool RuntimeFiles::has_container_named_like(std::string_view cgroup_path) const {
  const auto exists = [this](std::string_view directory, std::string_view name) {
    return can_access(fmt::format("{}{}/{}", root_, directory, name));
  };
  const std::string_view name = last_component(cgroup_path);
  // containerd's cgroups and its state are both laid out as NAMESPACE/NAME.
  const bool has_two_levels = split(cgroup_path, '/').size() == 2;
  return exists("/run/crun", name) || exists("/run/runc", name) ||
         (has_two_levels && exists(kContainerdTasks[0], cgroup_path));
}

RuntimeNames RuntimeFiles::from_docker(const Clues& clues) {
  std::vector<std::string> stores = {"/var/lib/docker", "/var/snap/docker/common/var-lib-docker"};
  const std::string moved = text_of(read_json(root_ + "/etc/docker/daemon.json"), {"data-root"});
  if (!moved.empty()) stores.push_back(moved);
  if (const std::string home = data_home(clues); !home.empty()) stores.push_back(home + "/docker");
  for (const std::string& store : stores) {
    const Json file = read_json(
        fmt::format("{}{}/containers/{}/config.v2.json", root_, store, clues.container_id));
    if (!file.is_object()) continue;
    const Json& config = member(file, "Config");
    RuntimeNames names = from_labels(member(config, "Labels"));
    if (names.container.empty()) names.container = last_component(text_of(file, {"Name"}));
    names.image = text_of(config, {"Image"});
    return names;
  }
  return {};
}

RuntimeNames RuntimeFiles::from_containerd(const Clues& clues) {
  for (const char* tasks : kContainerdTasks) {
    for (const std::string& space : listing(tasks)) {
      RuntimeNames names =
          from_bundle(fmt::format("{}{}/{}/{}", root_, tasks, space, clues.container_id));
      if (!names.container.empty()) return names;
    }
  }
  return {};
}

// CRI-O and Podman share this layout.
RuntimeNames RuntimeFiles::from_container_storage(const Clues& clues) {
  std::vector<std::string> stores = {"/run", "/var/lib"};
  if (std::string home = data_home(clues); !home.empty()) stores.push_back(std::move(home));
  for (std::string& store : stores) {
    store = fmt::format("{}{}/containers/storage/overlay-containers", root_, store);
    RuntimeNames names = from_bundle(fmt::format("{}/{}/userdata", store, clues.container_id));
    if (!names.container.empty()) return names;
  }
  for (const std::string& store : stores) {
    const auto [index, is_new] = storage_indexes_.try_emplace(store);
    if (is_new) {
      read_storage_index(store + "/containers.json", index->second);
      read_storage_index(store + "/volatile-containers.json", index->second);
    }
    const auto found = index->second.find(clues.container_id);
    if (found != index->second.end()) return found->second;
  }
  return {};
}

// POD_NAMESPACE_CONTAINER-ID.log, where a long name costs the ID its end.
RuntimeNames RuntimeFiles::from_container_logs(const Clues& clues) {
  for (std::string_view name : listing("/var/log/containers")) {
    name = name.substr(0, name.rfind(".log"));
    const size_t dash = name.rfind('-');
    const std::string_view id = name.substr(dash + 1);
    if (id.size() < kShortestLogId || !clues.container_id.starts_with(id)) continue;
    const std::vector<std::string_view> parts = split(name.substr(0, dash), '_');
    if (parts.size() != 3) continue;
    return {std::string(parts[2]), "", std::string(parts[0]), std::string(parts[1])};
  }
  return {};
}

// NAMESPACE_POD_UID
RuntimeNames RuntimeFiles::from_pod_logs(const Clues& clues) {
  for (const std::string& name : listing("/var/log/pods")) {
    if (!name.ends_with(clues.pod_uid)) continue;
    const std::vector<std::string_view> parts = split(name, '_');
    if (parts.size() == 3) return {"", "", std::string(parts[1]), std::string(parts[0])};
  }
  return {};
}

// From the host's own file, since in a container getpwuid() would answer for the container.
std::string RuntimeFiles::data_home(const Clues& clues) const {
  if (!clues.user) return {};
  const std::string users = read_file(root_ + "/etc/passwd").value_or("");
  for (const std::string_view line : split(users, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(std::string(line), ':');
    if (fields.size() > 5 && parse_number(fields[2]) == clues.user) {
      return fields[5] + "/.local/share";
    }
  }
  return {};
}

const std::vector<std::string>& RuntimeFiles::listing(const std::string& directory) {
  const auto [entry, is_new] = listings_.try_emplace(directory);
  if (is_new) entry->second = list_directory(root_ + directory);
  return entry->second;
}

}  // namespace bpfsamp::containers

#include "host/host.h"

#include "base/process_usage.h"

namespace bpfsamp::host {

Host::Host(std::unique_ptr<helper::Spawner> spawner, Tracker::Listeners listeners)
    : spawner_(std::move(spawner)),
      files_(calls_, warnings_,
             {std::bind_front(&helper::Client::summarize, &tables_),
              [this](uint32_t id) {
                tables_.forget(id);
                names_.forget(id);
              }}),
      tracker_(files_, calls_,
               {std::bind_front(&symbols::KernelNames::announce, &kernel_names_),
                std::move(listeners.on_replaced_code), std::move(listeners.on_opened)}) {}

Result<std::shared_ptr<containers::Directory>> Host::cgroups(const std::string& root,
                                                             const std::string& host) {
  std::shared_ptr<containers::Directory> directory = directories_[{root, host}].lock();
  if (!directory)
    directories_[{root, host}] = directory = TRY(containers::Directory::create(root, host));
  return directory;
}

binary::CodeFilePtr Host::add_script_file(std::string_view runtime,
                                          std::shared_ptr<const binary::LocationTable> locations) {
  binary::CodeFilePtr file = files_.add({.kind = binary::CodeFile::Kind::kScript,
                                         .path = '[' + std::string(runtime) + ']',
                                         .locations = std::move(locations)});
  files_.mark_used(file->id);
  return file;
}

void Host::forget_before(uint64_t time_ns) {
  tracker_.forget_before(time_ns);
  files_.drop_idle(time_ns);
  tables_.flush();
}

helper::Client::Usage Host::usage() const {
  const ResidentMemory memory = resident_memory(spawner_->pid());
  helper::Client::Usage sum{cpu_time_ns(spawner_->pid()), memory.bytes - memory.shared_bytes};
  for (const helper::Client* client : {&tables_, &names_}) {
    const helper::Client::Usage usage = client->usage();
    sum.cpu_ns += usage.cpu_ns;
    sum.private_bytes += usage.private_bytes;
  }
  return sum;
}

}  // namespace bpfsamp::host

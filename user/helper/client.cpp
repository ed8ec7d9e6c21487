#include "helper/client.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/process_usage.h"
#include "base/time.h"
#include "binary/source_frame.h"
#include "bpfsamp/code_address.h"
#include "datatypes/access.h"
#include "helper/encoding.h"

namespace bpfsamp::helper {
namespace {

constexpr uint64_t kSecondNs = 1'000'000'000;
constexpr uint64_t kFirstRestNs = 60 * kSecondNs;
constexpr int kMaxFailuresInACall = 8;

// Even a helper that is busy all the time must answer within this. DWARF may take 60 s of CPU.
uint64_t longest_call_ns(Role role) { return (role == Role::kTables ? 60 : 600) * kSecondNs; }

uint64_t device_of(int fd) {
  const struct statx status = binary::cached_status(fd);
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

bool is_sound(const symbols::Names& names, symbols::Question question, size_t count) {
  if (question == symbols::Question::kAccess) {
    return names.accesses.size() == count &&
           std::ranges::all_of(names.accesses, [&](const symbols::Names::Access& access) {
             return std::max(access.type, access.field) < names.strings.size() &&
                    access.direction <= datatypes::kReadWrite;
           });
  }
  uint32_t start = 0;
  for (const uint32_t end : names.ends) {
    if (end <= start || end - start > binary::kMaxInlineDepth + 1) return false;
    start = end;
  }
  return names.ends.size() == count && start == names.frames.size() &&
         std::ranges::all_of(names.frames, [&](const symbols::Names::Frame& frame) {
           return std::max(frame.name, frame.source) < names.strings.size();
         });
}

bool is_sound(const unwind::ChunkRules& compiled, size_t chunks) {
  size_t found = 0;
  int last_offset = CHUNK_BYTES;
  for (const rule_row& row : compiled.rows) {
    if ((row.offset != 0 && row.offset <= last_offset) || row.rule >= compiled.rules.size())
      return false;
    found += row.offset == 0 ? 1 : 0;
    last_offset = row.offset;
  }
  return found == chunks;
}

}  // namespace

Client::Client(Role role, Spawner& spawner, TimedCalls& calls, Warnings& warnings,
               std::chrono::milliseconds patience)
    : role_(role), spawner_(spawner), calls_(calls), warnings_(warnings), patience_(patience) {}

binary::CodeFilePtr Client::offered(uint32_t id) const {
  const auto found = offered_.find(id);
  return found == offered_.end() ? nullptr : found->second.lock();
}

bool Client::is_set_aside(uint32_t id) const {
  const auto trouble = troubles_.find(id);
  return trouble != troubles_.end() && trouble->second.until_ns > monotonic_ns();
}

// False if the helper sleeps for too long without a sign of life, or takes too long in all.
bool Client::await_message(int passed_fd, uint64_t& waited_ns) const {
  constexpr std::chrono::milliseconds kStep{50};
  std::chrono::milliseconds silence{0};
  uint64_t last_cpu_ns = 0;
  for (pollfd message{channel_.fd(), POLLIN}; poll(&message, 1, kStep.count()) <= 0;) {
    const uint64_t cpu_ns = cpu_time_ns(pid_);
    const bool is_alive =
        std::exchange(last_cpu_ns, cpu_ns) != cpu_ns || ProcessStatus(pid_).is_runnable();
    silence = is_alive ? std::chrono::milliseconds(0) : silence + kStep;
    const binary::CodeFilePtr file = offered(spawner_.reading(role_));
    const auto hung = hung_devices_.find(device_of(file ? file->fd.get() : passed_fd));
    const bool has_hung = hung != hung_devices_.end();
    waited_ns += std::chrono::nanoseconds(kStep).count();
    if (silence >= (has_hung ? kShortFilePatience : patience_) ||
        waited_ns > longest_call_ns(role_)) {
      return false;
    }
  }
  return true;
}

template <typename Reply>
bool Client::answer(const Reply& reply, int fd) const {
  return channel_.send(encode(ParentMessage(Answer{encode(reply)})), fd);
}

bool Client::supply(const NeedFile& need, const Context& /*context*/) {
  const binary::CodeFilePtr file = offered(need.file);
  if (!file) return false;
  const bool is_withheld = is_set_aside(file->id);
  if (is_withheld) withheld_.insert(file->id);
  return answer(FileDescription{file->kind, file->path, file->base, file->inner_pid, file->stamp,
                                file->summary},
                is_withheld ? -1 : file->fd.get());
}

bool Client::supply(const NeedMapping& need, const Context& context) {
  if (context.find == nullptr) return false;
  const pid_t asker = pid_;
  // This may call summarize(), and so end the helper.
  const binary::CodeMapping mapping = (*context.find)(need.address).value_or(binary::CodeMapping{});
  if (mapping.file) offered_[mapping.file->id] = mapping.file;
  return pid_ == asker && answer(NeedMapping::Reply{mapping.start, mapping.end, mapping.code});
}

bool Client::supply(const NeedCompanion& need, const Context& /*context*/) {
  const binary::CodeFilePtr file = offered(need.file);
  if (!file) return false;
  // Samples wait for this helper, so it is told that no server has the file.
  if (role_ == Role::kTables && need.companion == binary::Companion::kDownload)
    return answer(Error{});
  const auto open = [file, need] { return file->open(need.companion, need.name); };
  // A download has limits of its own.
  std::optional<Result<Fd>> opened =
      need.companion == binary::Companion::kDownload
          ? open()
          : calls_.run(TimedCalls::alone(std::hash<std::string>()(need.name) + file->id), open);
  if (!opened) opened = failure("opening one of its files does not return");
  if (!*opened) return answer(opened->error());
  const bool sent = answer(Error{}, (*opened)->get());
  calls_.destroy(std::move(**opened));
  return sent;
}

tl::expected<std::string, Client::Failure> Client::exchange(const Request& request,
                                                            const Context& context) {
  const auto fails = [](Failure failure) { return tl::unexpected(failure); };
  if (!channel_.send(encode(ParentMessage(request)), context.passed_fd))
    return fails(Failure::kCrashed);
  for (uint64_t waited_ns = 0;;) {
    if (!await_message(context.passed_fd, waited_ns)) return fails(Failure::kHung);
    std::optional<HelperMessage> message = decode<HelperMessage>(channel_.receive().value_or(""));
    if (!message) return fails(Failure::kCrashed);
    if (auto* done = std::get_if<Answer>(&*message)) return std::move(done->bytes);
    const auto supply_any = [&](const auto& need) {
      if constexpr (requires { supply(need, context); }) return supply(need, context);
      return false;
    };
    if (!std::visit(supply_any, *message)) return fails(Failure::kCrashed);
  }
}

void Client::start_early() {
  const std::lock_guard lock(mutex_);
  if (pid_ == 0) std::ignore = start_helper();
}

Status Client::start_helper() {
  HelperProcess helper = TRY(spawner_.spawn(role_));
  // A message that has begun must not hold us either.
  const timeval limit{std::chrono::duration_cast<std::chrono::seconds>(kFilePatience).count(), 0};
  for (const int direction : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(helper.channel.fd(), SOL_SOCKET, direction, &limit, sizeof limit);
  }
  channel_ = std::move(helper.channel);
  pid_ = helper.pid;
  return {};
}

void Client::end_helper() {
  const pid_t pid = pid_.exchange(0);
  if (pid == 0) return;
  earlier_cpu_ns_ += cpu_time_ns(pid);
  channel_ = {};
  withheld_.clear();
  spawner_.end(role_);
}

void Client::report(const std::string& path, int fd, Failure failure) {
  if (failure == Failure::kHung) hung_devices_[device_of(fd)] = monotonic_ns();
  warnings_.add(fmt::format("{} are missing for {}: {}", role_ == Role::kNames ? "names" : "stacks",
                            path,
                            failure == Failure::kHung ? "reading it does not return"
                                                      : "the process that read it has crashed"));
}

template <typename Reply>
std::optional<Reply> Client::call(const Request& request, const Context& context) {
  if (context.file) offered_[context.file->id] = context.file;
  for (int failures = 0; failures < kMaxFailuresInACall; ++failures) {
    if (context.file && is_set_aside(context.file->id)) break;
    const bool is_new = pid_ == 0;
    if (const Status started = is_new ? start_helper() : Status{}; !started) {
      warnings_.add("names and stacks are missing: " + started.error().cause);
      break;
    }
    const auto bytes = exchange(request, context);
    if (auto reply = bytes ? decode<Reply>(*bytes) : std::nullopt) return reply;

    const Failure failure = bytes ? Failure::kCrashed : bytes.error();
    const bool ended_already = pid_ == 0;  // By a call within this one.
    end_helper();
    if (const binary::CodeFilePtr file = offered(spawner_.reading(role_).exchange(0))) {
      Trouble& trouble = troubles_[file->id];
      trouble.rest_ns = std::max(kFirstRestNs, 2 * trouble.rest_ns);
      trouble.until_ns = monotonic_ns() + trouble.rest_ns;
      report(file->path, file->fd.get(), failure);
    } else if (!ended_already && (is_new || failure == Failure::kHung)) {
      // An older helper may have been killed while it was idle.
      if (context.passed_fd >= 0) report(context.path, context.passed_fd, failure);
      break;
    }
  }
  return std::nullopt;
}

std::optional<binary::ElfSummary> Client::summarize(const Fd& fd, const std::string& path) {
  const std::lock_guard lock(mutex_);
  return call<binary::ElfSummary>(Summarize{}, {.passed_fd = fd.get(), .path = path});
}

unwind::Walk Client::walk(const Request& finish_or_confirm, const FindMapping& find) {
  const std::lock_guard lock(mutex_);
  std::optional<unwind::Walk> walk = call<unwind::Walk>(finish_or_confirm, {.find = &find});
  const auto is_in_file = [](uint64_t code) { return code_is_in_file(code) != 0; };
  if (walk && walk->frames.size() <= MAX_USER_FRAMES &&
      std::ranges::all_of(walk->frames, is_in_file)) {
    return std::move(*walk);
  }
  return {.end = WALK_NO_RULE};
}

unwind::ChunkRules Client::rules(const binary::CodeFilePtr& file, uint64_t offset, uint32_t chunks,
                                 bool with_costly) {
  const std::lock_guard lock(mutex_);
  // It would answer as for a file out of reach, and that would stay in the kernel.
  if (withheld_.contains(file->id)) return {};
  auto rules =
      call<unwind::ChunkRules>(CompileRules{file->id, chunks, offset, with_costly}, {file});
  return rules && is_sound(*rules, chunks) ? std::move(*rules) : unwind::ChunkRules{};
}

unwind::ChunkRules Client::rules(const binary::CodeFilePtr& file, unwind::CodeCopy copy) {
  const std::lock_guard lock(mutex_);
  auto rules = call<unwind::ChunkRules>(DeriveRules{std::move(copy)}, {file});
  return rules && is_sound(*rules, 1) ? std::move(*rules) : unwind::ChunkRules{};
}

uint8_t Client::masks_used(const binary::CodeFilePtr& file, uint64_t offset) {
  const std::lock_guard lock(mutex_);
  return call<uint8_t>(FindMasks{file->id, offset}, {file}).value_or(UINT8_MAX);
}

runtimes::RuntimeFile Client::describe_runtime(const binary::CodeFilePtr& file) {
  const std::lock_guard lock(mutex_);
  return call<runtimes::RuntimeFile>(DescribeRuntime{file->id}, {file})
      .value_or(runtimes::RuntimeFile{});
}

symbols::Names Client::names(const binary::CodeFilePtr& file, symbols::Detail detail,
                             symbols::Question question, std::span<const uint64_t> offsets,
                             std::span<const uint64_t> times) {
  const std::lock_guard lock(mutex_);
  auto reply = call<NamesAndWarnings>(FindNames{file->id,
                                                detail,
                                                question,
                                                {offsets.begin(), offsets.end()},
                                                {times.begin(), times.end()}},
                                      {file});
  if (!reply || !is_sound(reply->names, question, offsets.size())) {
    return symbols::missing_names(*file, question, offsets);
  }
  for (std::string& warning : reply->warnings) warnings_.add(std::move(warning));
  return std::move(reply->names);
}

bool Client::is_resting(uint32_t file_id) {
  const std::lock_guard lock(mutex_);
  return is_set_aside(file_id) || withheld_.contains(file_id);
}

void Client::forget(uint32_t file_id) {
  const std::lock_guard lock(forgotten_mutex_);
  forgotten_.push_back(file_id);
}

void Client::flush() {
  const std::lock_guard lock(mutex_);
  std::unique_lock list_lock(forgotten_mutex_);
  Forget request{std::exchange(forgotten_, {})};
  list_lock.unlock();
  std::erase_if(request.files, [this](uint32_t id) {
    troubles_.erase(id);
    withheld_.erase(id);
    return offered_.erase(id) == 0;
  });
  // Those that have had their rest are read anew.
  std::erase_if(withheld_, [&](uint32_t id) {
    if (!is_set_aside(id)) request.files.push_back(id);
    return !is_set_aside(id);
  });
  std::erase_if(hung_devices_,
                [](auto& hung) { return hung.second + kFirstRestNs < monotonic_ns(); });
  if (pid_ != 0 && !request.files.empty()) std::ignore = call<std::monostate>(request, {});
}

Client::Usage Client::usage() const {
  const pid_t pid = pid_;
  if (pid == 0) return {earlier_cpu_ns_};
  const ResidentMemory memory = resident_memory(pid);
  return {earlier_cpu_ns_ + cpu_time_ns(pid), memory.bytes - memory.shared_bytes};
}

}  // namespace bpfsamp::helper

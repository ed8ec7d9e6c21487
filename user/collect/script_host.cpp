#include "collect/script_host.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/files.h"
#include "base/time.h"
#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {
namespace {

constexpr uint64_t kIdleProcessNs = 120'000'000'000;
constexpr uint64_t kTrimPauseNs = 10'000'000'000;
constexpr size_t kBytesPerPlace = 48;

// The main thread may have ended.
std::string read_process(pid_t pid, pid_t& thread, uint64_t address, size_t size) {
  if (thread == 0) return {};
  std::string bytes = host::read_memory(thread, address, size);
  if (!bytes.empty() || errno != ESRCH) return bytes;
  thread = live_thread(pid);
  return host::read_memory(thread, address, size);
}

}  // namespace

bool ScriptHost::Build::holds(uint64_t code) const {
  return code_is_in_file(code) && code_file(code) == file &&
         runtimes::JitCode::holds(description.code, code_offset(code));
}

unwind::JitStop ScriptHost::Build::stop() const {
  const runtimes::Range range =
      description.code.empty() ? runtimes::Range{} : description.code.front();
  return {1, code_in_file(file, range.start), code_in_file(file, range.end)};
}

template <typename Read>
auto ScriptHost::with_memory(pid_t pid, std::span<const runtimes::Piece> pieces, Read read) {
  return host_.calls().run(
      TimedCalls::alone(pid), [pid, read, own = std::vector(pieces.begin(), pieces.end())] {
        pid_t thread = pid;
        runtimes::Memory memory(own, std::bind_front(read_process, pid, std::ref(thread)));
        return read(memory);
      });
}

void ScriptHost::load_deferred() {
  for (const auto& each : std::exchange(deferred_, {})) {
    const std::shared_ptr<kernel::ScriptProgram> program = each.lock();
    if (const Status loaded = program ? program->load() : Status{}; !loaded)
      host_.warn(fmt::format("scripts show only native frames: {}; {}", loaded.error().cause,
                             loaded.error().fix));
  }
}

void ScriptHost::meet(const record& head, const binary::CodeMapping& mapping) {
  std::ignore = meet_runtime(head, mapping);
  if (mapping.file->kind != binary::CodeFile::Kind::kAnonymous || head.runtimes[ROLE_JIT] != 0)
    return;
  // No walk gets from a JIT's code to its file by itself.
  Process& process = processes_[head.image];
  process.used_ns = head.time;
  if (const Instance& known = process.instances[ROLE_JIT]) return tell_kernel(head, known);
  if (std::exchange(process.was_searched, true)) return;
  added_bytes_ += sizeof process;
  // A JIT whose code runs is ready, and a query without stacks may never send another record.
  if (!std::exchange(process.has_run_jit_code, true)) {
    for (const auto& [file, build] : builds_) {
      if (build->next_look_ns != UINT64_MAX) build->next_look_ns = 0;
    }
  }
  for (const binary::CodeMapping& other :
       host_.tracker().all_code(static_cast<pid_t>(head.pid), head.time))
    process.was_searched &= meet_runtime(head, other);
}

void ScriptHost::tell_kernel(const record& head, const Instance& instance) {
  code_.teach_process(static_cast<pid_t>(head.pid), role_of(instance.build->type->kind),
                      runtime_word(head.image, instance.build->index, instance.anchor));
}

// Null unless it is known by now, and the mapping has its anchor.
ScriptHost::Instance ScriptHost::instance_in(pid_t pid, const binary::CodeMapping& mapping) {
  const runtimes::RuntimeType* type = runtimes::type_of(mapping.file->summary.runtime);
  if (type == nullptr) return {};
  load_deferred();
  std::shared_ptr<Build>& build = builds_[mapping.file->id];
  if (!build)
    build = std::make_shared<Build>(
        Build{mapping.file->id, type, host_.tables().describe_runtime(mapping.file)});
  const uint64_t anchor = mapping.start + (build->description.anchor - code_offset(mapping.code));
  if (!mapping.holds(anchor) && build->description.anchor != 0) return {};
  if (!build->runtime && monotonic_ns() >= build->next_look_ns) {
    // It takes at most a tenth of the time, however long a runtime stays unready.
    const uint64_t start_ns = monotonic_ns();
    open(pid, *build, anchor, mapping.file->path);
    build->next_look_ns =
        std::max(build->next_look_ns, start_ns + (10 * (monotonic_ns() - start_ns)));
    if (build->runtime) taught_[build->index] = build;
  }
  return build->runtime ? Instance{build, anchor} : Instance{};
}

void ScriptHost::prepare(pid_t pid, const binary::CodeMapping& mapping) {
  if (is_expected_ && instance_in(pid, mapping)) code_.teach_file(mapping.file);
}

// False if it is a runtime that may be ready later.
bool ScriptHost::meet_runtime(const record& head, const binary::CodeMapping& mapping) {
  const uint32_t kind = mapping.file->summary.runtime;
  if (kind == RUNTIME_NONE || head.runtimes[role_of(kind)] != 0) return true;
  Instance found = instance_in(static_cast<pid_t>(head.pid), mapping);
  if (!found) {
    const auto build = builds_.find(mapping.file->id);
    return build == builds_.end() || build->second->runtime ||
           build->second->next_look_ns == UINT64_MAX;
  }
  Process& process = processes_[head.image];
  process.used_ns = head.time;
  Instance& instance = process.instances[role_of(kind)];
  if (!instance) instance = std::move(found);
  tell_kernel(head, instance);
  return true;
}

void ScriptHost::open(pid_t pid, Build& build, uint64_t anchor, const std::string& path) {
  Result<runtimes::RuntimePtr> opened =
      with_memory(pid, {},
                  [open = build.type->open, file = build.description,
                   anchor](runtimes::Memory& memory) { return open(file, memory, anchor); })
          .value_or(nullptr);
  if (opened && taught_.size() == RUNTIME_SLOTS)
    opened = failure(fmt::format("{} other builds of runtimes are in use", int{RUNTIME_SLOTS}),
                     "sample fewer of them at once");
  if (!opened) {
    build.next_look_ns = UINT64_MAX;
    host_.warn(fmt::format("{} shows only native frames: {}; {}", path, opened.error().cause,
                           opened.error().fix));
  }
  if (!opened || !*opened) return;
  build.runtime = *opened;
  // An index rests for as long as it can, since the kernel may still have words with it.
  do {
    build.index = ++last_index_ % RUNTIME_SLOTS;
  } while (taught_.contains(build.index));
  runtime layout = build.runtime->layout();
  layout.anchor = code_in_file(build.file, build.description.anchor);
  code_.teach_runtime(build.index, layout);
}

ScriptHost::Process* ScriptHost::process_of(const record& head) {
  for (const runtime_role role : {ROLE_INTERPRETER, ROLE_JIT}) {
    const auto build = taught_.find(runtime_index(head.runtimes[role]));
    if (head.runtimes[role] == 0 || build == taught_.end()) continue;
    Instance& instance = processes_[head.image].instances[role];
    if (!instance) instance = {build->second, runtime_anchor(head.runtimes[role])};
  }
  const auto found = processes_.find(head.image);
  if (found == processes_.end() ||
      std::ranges::none_of(found->second.instances, &Instance::operator bool))
    return nullptr;
  found->second.used_ns = head.time;
  return &found->second;
}

uint64_t ScriptHost::place(const Instance& instance, std::span<const binary::SourceFrame> frames) {
  const runtimes::RuntimeType& type = *instance.build->type;
  Table& table = tables_[type.kind];
  if (!table.file) {
    table.places = std::make_shared<binary::LocationTable>();
    table.file = host_.add_script_file(type.label, table.places);
  }
  return code_in_file(table.file->id, table.places->intern(frames));
}

std::vector<runtimes::Captured> ScriptHost::frames_of(pid_t pid, const Instance& instance,
                                                      const sleeper& thread) {
  const auto read = [pid, thread, runtime = instance.build->runtime,
                     anchor = instance.anchor](runtimes::Memory& memory) {
    std::vector<runtimes::Captured> frames =
        runtime->interpreted_frames(memory, anchor, thread.thread_pointer);
    const std::string times =
        read_value(fmt::format("/proc/{}/task/{}/schedstat", pid, thread.tid)).value_or("");
    if (!times.ends_with(fmt::format(" {}", thread.runs))) frames.clear();
    return frames;
  };
  return with_memory(pid, {}, read).value_or(std::vector<runtimes::Captured>());
}

uint64_t ScriptHost::nameless(const Instance& instance) {
  return place(instance, std::array{binary::SourceFrame{"[unknown]"}});
}

std::vector<uint64_t> ScriptHost::name(const record& head, Instance& instance,
                                       std::span<const runtimes::Captured> frames,
                                       std::span<const runtimes::Piece> pieces) {
  const auto key_of = [](const runtimes::Captured& each) {
    return std::array<uint64_t, 3>{
        each.frame.function, uint64_t{each.frame.check} << 32 | each.frame.position,
        each.kind() == SCRIPT_INTERPRETED ? 0 : each.pc << 1 | uint64_t{each.is_doubtful}};
  };
  std::vector<uint64_t> codes(frames.size());
  std::vector<size_t> indexes;
  std::vector<runtimes::Captured> unknown;
  for (size_t i = 0; i < frames.size(); ++i) {
    if (frames[i].address() == 0) continue;
    if (const auto known = instance.places.find(key_of(frames[i]));
        known != instance.places.end()) {
      codes[i] = known->second;
    } else {
      indexes.push_back(i);
      unknown.push_back(frames[i]);
    }
  }
  if (unknown.empty()) return codes;

  if (!instance.reader) instance.reader = instance.build->runtime->reader(instance.anchor);
  const size_t bytes_before = instance.reader->bytes();
  const auto named = with_memory(static_cast<pid_t>(head.pid), pieces,
                                 [reader = instance.reader, held = instance.build->runtime,
                                  unknown](runtimes::Memory& memory) {
                                   std::vector<std::vector<binary::SourceFrame>> found;
                                   for (const runtimes::Captured& each : unknown)
                                     found.push_back(reader->frames(memory, each));
                                   return found;
                                 });
  if (!named) {
    instance.reader.reset();  // The thread that hangs keeps it.
    return codes;
  }
  added_bytes_ += instance.reader->bytes() - bytes_before + (unknown.size() * kBytesPerPlace);
  for (size_t i = 0; i < unknown.size(); ++i) {
    const std::vector<binary::SourceFrame>& found = (*named)[i];
    if (found.empty()) continue;
    instance.places[key_of(unknown[i])] = codes[indexes[i]] =
        found[0].function.empty() ? kHidden : place(instance, found);
  }
  return codes;
}

ScriptHost::JitSteps ScriptHost::walk(const record& head, Process& process,
                                      const unwind::Frame& start, std::span<const __u64> registers,
                                      std::span<const runtimes::Piece> stack, size_t max_frames) {
  const Instance& instance = process.instances[ROLE_JIT];
  if (std::exchange(process.code_epoch, head.epoch) != head.epoch) {
    runtimes::JitCode code;
    for (const binary::CodeMapping& mapping :
         host_.tracker().all_code(static_cast<pid_t>(head.pid), head.time)) {
      if (mapping.file->kind == binary::CodeFile::Kind::kAnonymous)
        code.generated.push_back({mapping.start, mapping.end});
      if (mapping.file->id != instance.build->file) continue;
      const uint64_t origin = mapping.start - code_offset(mapping.code);
      for (const runtimes::Range& range : instance.build->description.code) {
        const runtimes::Range mapped{std::max(origin + range.start, mapping.start),
                                     std::min(origin + range.end, mapping.end)};
        if (mapped.start < mapped.end) code.builtins.push_back(mapped);
      }
    }
    process.code = std::make_shared<const runtimes::JitCode>(std::move(code));
  }
  const auto steps = [runtime = instance.build->runtime, anchor = instance.anchor,
                      code = process.code, start,
                      own = std::vector(registers.begin(), registers.end()),
                      max_frames](runtimes::Memory& memory) {
    runtimes::JitWalker walker(memory, anchor);
    walker.pc = start.pc;
    walker.sp = start.sp;
    walker.fp = start.fp;
    walker.registers = own;
    JitSteps found;
    found.end = walker.walk(*runtime, *code, max_frames, found.frames);
    if (found.frames.empty()) found.end = WALK_NO_RULE;
    found.next = {walker.pc, walker.sp, walker.fp};
    return found;
  };
  return with_memory(static_cast<pid_t>(head.pid), stack, steps)
      .value_or(JitSteps{.end = WALK_NO_SCRIPT});
}

size_t ScriptHost::bytes_of(const Process& process) const {
  size_t bytes = sizeof process;
  for (const Instance& instance : process.instances)
    bytes += (instance.places.size() * kBytesPerPlace) +
             (instance.reader ? instance.reader->bytes() : 0);
  return bytes;
}

void ScriptHost::trim() {
  if (processes_.empty() && builds_.empty()) return;
  const uint64_t now = monotonic_ns();
  if (added_bytes_ < kPlaceBytes / 8 && now < trimmed_ns_ + kTrimPauseNs) return;
  added_bytes_ = 0;
  trimmed_ns_ = now;
  // A full table lives on in the profiles that use it.
  std::erase_if(tables_, [this](const auto& entry) {
    if (entry.second.places->bytes() <= kPlaceBytes) return false;
    for (auto& [image, process] : processes_) process.instances[role_of(entry.first)].places = {};
    return true;
  });
  std::vector<std::pair<uint64_t, uint64_t>> by_use;
  for (const auto& [image, process] : processes_) by_use.emplace_back(process.used_ns, image);
  std::ranges::sort(by_use, std::greater());
  size_t bytes = 0;
  for (const auto& [used_ns, image] : by_use) {
    bytes += bytes_of(processes_[image]);
    if (bytes > kFunctionBytes || used_ns + kIdleProcessNs < now) processes_.erase(image);
  }
  std::erase_if(builds_, [this](const auto& entry) {
    if (host_.file(entry.first)) return false;
    if (entry.second->runtime) code_.forget_runtime(entry.first);
    if (entry.second->runtime) taught_.erase(entry.second->index);
    return true;
  });
}

}  // namespace bpfsamp::collect

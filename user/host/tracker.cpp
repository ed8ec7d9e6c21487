#include "host/tracker.h"

#include <algorithm>

#include "base/time.h"
#include "bpfsamp/code_address.h"
#include "host/file_table.h"
#include "host/histories.h"
#include "host/image_extents.h"
#include "host/record_rings.h"

namespace bpfsamp::host {
namespace {

constexpr uint64_t kOffsetSpan = uint64_t{1} << CODE_OFFSET_BITS;
constexpr uint64_t kRereadPauseNs = 200'000'000;
constexpr uint64_t kForgetPauseNs = 250'000'000;  // It visits every process and file.
constexpr int kMaxAncestors = 16;

void add_mapping(AddressSpace& space, CodeMapping next) {
  if (!space.mappings.empty()) {
    CodeMapping& last = space.mappings.back();
    if (last.end == next.start && last.code + (last.end - last.start) == next.code) {
      last.end = next.end;
      return;
    }
  }
  space.mappings.push_back(std::move(next));
}

}  // namespace

struct Tracker::State {
  Watch watch;
  RecordRings rings;
  Histories histories;
  FileTable files;
  ImageExtents images;
  uint64_t forgotten_ns = 0;

  void read_records() {
    for (Record& record : rings.read()) {
      if (record.kind == Record::Kind::kKernelSymbol && watch.on_kernel_symbol) {
        Mapping& symbol = record.mapping;
        watch.on_kernel_symbol(symbol.start, symbol.end - symbol.start, std::move(symbol.name));
      } else if (const auto source = histories.apply(record)) {
        open(*source, *histories.of(record.pid).versions.back().program);
      }
    }
  }

  const FileTable::File& anonymous_file(Program& program, uint64_t address) {
    const uint64_t base = address & ~(kOffsetSpan - 1);
    FileTable::File& file = program.anonymous[base];
    if (!file) file = files.add_anonymous(program.mapper, base);
    return file;
  }

  void open(Source& source, Program& program) {
    if (source.opened) return;
    source.opened = true;
    source.file = files.open(source.mapping, program.mapper);
    if (!source.file) source.file = anonymous_file(program, source.mapping.start);
  }

  // /proc shows the present, which is of use only if the same program still runs.
  void read_proc(pid_t pid, uint64_t time_ns) {
    const std::vector<Mapping> mappings = read_mappings(live_thread(pid));
    read_records();
    History& history = histories.of(pid);
    Version* version = history.at(time_ns);
    if (version == nullptr) return;
    Program& program = *version->program;
    if (mappings.empty() || program.since_ns != history.versions.back().program->since_ns) {
      version->rest = Version::Rest::kUnknowable;
      history.checked_ns = 0;
      return;
    }
    Layout code;
    for (const Mapping& mapping : mappings) {
      if (mapping.executable && !code_is_kernel(mapping.start)) code.insert(whole_piece(mapping));
    }
    Histories::underlay(*version, std::move(code));
    if (watch.data_mappings) {
      program.data = std::make_shared<DataHistory>(*program.data);
      program.data->underlay(mappings);
    }
  }

  void read_parent(pid_t pid, uint64_t time_ns, int ancestors) {
    const auto program = histories.of(pid).at(time_ns)->program;
    const Version* parent = complete(program->mapper.parent, program->since_ns, ancestors + 1);
    Version* version = histories.of(pid).at(time_ns);
    if (version == nullptr || parent == nullptr || parent->rest != Version::Rest::kNothing) return;
    Histories::underlay(*version, parent->snapshot->code);
  }

  Version* complete(pid_t pid, uint64_t time_ns, int ancestors = 0) {
    if (pid <= 0) return nullptr;
    if (time_ns > rings.read_until_ns()) read_records();
    const Version* version = histories.of(pid).at(time_ns);
    if (version == nullptr) return nullptr;
    const Version::Rest rest = version->rest;
    if (rest == Version::Rest::kInProc || rest == Version::Rest::kInParent) read_proc(pid, time_ns);
    // A child that has run another program since its fork leaves only its parent to ask.
    version = histories.of(pid).at(time_ns);
    if (rest == Version::Rest::kInParent && version != nullptr &&
        version->rest == Version::Rest::kUnknowable && ancestors < kMaxAncestors) {
      read_parent(pid, time_ns, ancestors);
    }
    return histories.of(pid).at(time_ns);
  }

  void add_piece(AddressSpace& space, const Piece& piece, Program& program) {
    open(*piece.source, program);
    const FileTable::File& first = piece.source->file;
    if (first->kind == binary::CodeFile::Kind::kElf) {
      const uint64_t offset = piece.offset_of(piece.start);
      if (offset >= kOffsetSpan || piece.end - piece.start > kOffsetSpan - offset) return;
      add_mapping(space, {piece.start, piece.end, code_in_file(first->id, offset), first});
      return;
    }
    for (uint64_t start = piece.start; start < piece.end;) {
      const auto& file = start - first->base < kOffsetSpan ? first : anonymous_file(program, start);
      const uint64_t end = std::min(piece.end, file->base + kOffsetSpan);
      add_mapping(space, {start, end, code_in_file(file->id, start - file->base), file});
      start = end;
    }
  }

  const AddressSpace* space_of(Version* version) {
    if (version == nullptr) return nullptr;
    version->program->wanted = true;
    Snapshot& snapshot = *version->snapshot;
    if (!snapshot.space) {
      AddressSpace& space = snapshot.space.emplace();
      for (const auto& [end, piece] : snapshot.code.pieces()) {
        add_piece(space, piece, *version->program);
      }
      for (const CodeMapping& mapping : space.mappings) files.mark_used(mapping.file->id);
    }
    return snapshot.space->mappings.empty() ? nullptr : &*snapshot.space;
  }

  // Has /proc fill the gaps in the present version. Not often, since it may not help.
  bool suspect(pid_t pid, uint64_t time_ns) {
    History& history = histories.of(pid);
    const uint64_t now = monotonic_ns();
    if (history.ended || history.at(time_ns) != &history.versions.back() ||
        history.reread_ns + kRereadPauseNs > now) {
      return false;
    }
    history.reread_ns = now;
    history.versions.back().rest = Version::Rest::kInProc;
    histories.mark_changed(pid);
    return true;
  }
};

Tracker::Tracker(std::unique_ptr<State> state) : state_(std::move(state)) {}
Tracker::~Tracker() = default;

Result<std::unique_ptr<Tracker>> Tracker::create(Watch watch) {
  RecordRings rings = TRY(RecordRings::open(watch));
  Histories histories(watch.eager, watch.data_mappings);
  auto state =
      std::make_unique<State>(State{std::move(watch), std::move(rings), std::move(histories)});
  return std::unique_ptr<Tracker>(new Tracker(std::move(state)));
}

int Tracker::poll_fd() const { return state_->rings.poll_fd(); }

std::vector<pid_t> Tracker::update() {
  state_->read_records();
  return state_->histories.take_changed();
}

Status Tracker::reopen_cpu(int cpu) { return state_->rings.open_cpu(cpu); }

const AddressSpace* Tracker::space_at(pid_t pid, uint64_t time_ns) {
  return state_->space_of(state_->complete(pid, time_ns));
}

const AddressSpace* Tracker::space_with(pid_t pid, uint64_t time_ns, uint64_t pc) {
  const AddressSpace* space = space_at(pid, time_ns);
  if (pid <= 0 || (space != nullptr && space->find(pc) != nullptr)) return space;
  return state_->suspect(pid, time_ns) ? space_at(pid, time_ns) : space;
}

bool Tracker::is_current(pid_t pid, uint64_t time_ns) const {
  const History* history = state_->histories.find(pid);
  return history != nullptr && !history->ended && history->changed_ns <= time_ns;
}

DataPlace Tracker::data_place(pid_t pid, uint64_t time_ns, uint64_t address, uint64_t sp) {
  Version* version = state_->complete(pid, time_ns);
  if (version == nullptr) return {};
  // A fault below the stack is sampled before the stack grows. mremap() leaves no record.
  if (version->program->data->find(address, time_ns) == nullptr) {
    state_->read_records();
    version = state_->complete(pid, time_ns);
    if (version != nullptr && version->program->data->find(address, time_ns) == nullptr &&
        state_->suspect(pid, time_ns)) {
      version = state_->complete(pid, time_ns);
    }
    if (version == nullptr) return {};
  }
  if (const AddressSpace* space = state_->space_of(version)) {
    DataPlace place = state_->images.place(*space, address);
    if (place.image) return place;
  }

  Program& program = *version->program;
  const Piece* piece = program.data->find(address, time_ns);
  if (piece == nullptr) return {};
  const Mapping& mapping = piece->source->mapping;
  if (!mapping.name.empty()) return {mapping.name};
  if (program.heap_start == 0 && is_current(pid, time_ns))
    program.heap_start = read_heap_start(pid);
  if (program.heap_start - mapping.start < mapping.end - mapping.start) return {"[heap]"};
  return {piece->start <= sp && sp < piece->end ? "[stack]" : "[anon]"};
}

void Tracker::forget_before(uint64_t time_ns) {
  if (time_ns < state_->forgotten_ns + kForgetPauseNs) return;
  state_->forgotten_ns = time_ns;
  state_->histories.forget_before(time_ns);
  state_->files.drop_unused();
}

std::shared_ptr<const binary::CodeFile> Tracker::file(uint32_t id) const {
  return state_->files.find(id);
}

std::vector<uint32_t> Tracker::retire_files(uint64_t time_ns, size_t keep) {
  std::vector<uint32_t> retired = state_->files.retire(time_ns, keep);
  for (const uint32_t id : retired) state_->images.forget(id);
  return retired;
}

uint64_t Tracker::lost_records() const { return state_->rings.lost_records(); }

}  // namespace bpfsamp::host

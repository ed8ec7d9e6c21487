#include "host/tracker.h"

#include <algorithm>

#include "base/time.h"
#include "bpfsamp/code_address.h"
#include "bpfsamp/records.h"
#include "host/moved_code.h"

namespace bpfsamp::host {
namespace {

constexpr uint64_t kOffsetSpan = uint64_t{1} << CODE_OFFSET_BITS;
constexpr uint64_t kRereadPauseNs = 200'000'000;
constexpr uint64_t kReopenPauseNs = 1'000'000'000;

// The kernel shows .bss as plain memory, so the answer comes from the program headers.
std::optional<uint64_t> image_offset(const binary::CodeMapping& mapping, uint64_t address) {
  const binary::ElfSummary& summary = mapping.file->summary;
  const uint64_t offset = code_offset(mapping.code);
  for (const binary::ElfSummary::Segment& code : summary.code) {
    if (offset >= code.offset + code.size || offset + (mapping.end - mapping.start) <= code.offset)
      continue;
    const uint64_t within = (address - mapping.start) + (offset - code.offset) + code.start;
    return within < summary.image_size ? std::optional(within) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

void Tracker::update() {
  for (Record& record : rings_.read()) {
    const Mapping& mapping = record.mapping;
    if (record.kind == Record::Kind::kKernelSymbol && listeners_.on_kernel_symbol) {
      listeners_.on_kernel_symbol(mapping.start, mapping.end - mapping.start, mapping.name,
                                  record.time_ns);
    }
    const Processes::Change change = processes_.apply(record, rings_.has_data_mappings());
    if (change.replaces_code && listeners_.on_replaced_code)
      listeners_.on_replaced_code(record.pid);
    if (!change.code) continue;
    notice_jit_dump(processes_.of(record.pid).latest(), mapping);
    if (!record.is_eager) continue;
    const std::shared_ptr<Image> image = processes_.of(record.pid).images.back();
    const auto opened = open({{mapping.start, mapping.end, 0, change.code}, image}, mapping.start);
    if (opened && listeners_.on_opened) listeners_.on_opened(record.pid, *opened);
  }
  processes_.keep_budget();
  if (listeners_.on_replaced_code) jit_clock_.tick(listeners_.on_replaced_code);
}

void Tracker::notice_jit_dump(Image& image, const Mapping& mapping) {
  binary::CodeFilePtr dump = files_.open_jit_dump(mapping, image.mapper, image.jit_dump);
  if (!dump) return;
  image.jit_dump = std::move(dump);
  image.anonymous.clear();  // They were made without it.
  jit_clock_.follow(image.mapper.pid);
}

std::shared_ptr<Image> Tracker::image_at(pid_t pid, uint64_t time_ns) {
  if (pid <= 0) return nullptr;
  if (time_ns > rings_.read_until_ns()) update();
  return processes_.of(pid).at(time_ns);
}

// /proc shows the present, which is of use only if the same program still runs. Not often, since it
// may not help, and a large process takes long.
bool Tracker::read_proc(Image& image) {
  const pid_t pid = image.mapper.pid;
  const uint64_t start_ns = monotonic_ns();
  if (start_ns < image.next_read_ns) return false;
  const std::vector<Mapping> mappings =
      calls_.run(TimedCalls::alone(pid), [pid] { return read_mappings(live_thread(pid)); })
          .value_or(std::vector<Mapping>{});
  if (mappings.empty() || !image.lacks_start) {
    image.next_read_ns = monotonic_ns() + std::max(kRereadPauseNs, mappings.size() * 50'000);
  }
  update();
  if (mappings.empty()) return false;
  if (image.program_ns != processes_.of(pid).latest().program_ns) {
    image.next_read_ns = UINT64_MAX;
    return false;
  }
  for (size_t i = 0; i < mappings.size(); ++i) {
    const Mapping& mapping = mappings[i];
    if (mapping.executable && !code_is_kernel(mapping.start)) {
      image.code.underlay(mapping, is_anonymous(mapping) ? neighbouring_files(mappings, i)
                                                         : std::vector<Mapping>());
    }
    notice_jit_dump(image, mapping);
    if (rings_.has_data_mappings()) image.data.underlay(mapping);
  }
  image.lacks_start = false;
  return true;
}

// A child that has ended or run another program since its fork leaves only its ancestors to ask.
void Tracker::complete(const std::shared_ptr<Image>& image) {
  std::shared_ptr<Image> lacking = image;
  while (lacking && !lacking->lacks_start) lacking = lacking->parent;
  if (!lacking) return;
  if (read_proc(*image)) {
    image->parent.reset();
  } else if (lacking != image) {
    read_proc(*lacking);
  }
}

Tracker::Found Tracker::find(const std::shared_ptr<Image>& image, Layout Image::* layout,
                             uint64_t time_ns, uint64_t address, bool must_exist) {
  const auto recorded = [&]() -> Found {
    uint64_t then_ns = time_ns;
    for (std::shared_ptr<Image> each = image; each; each = each->parent) {
      if (const Piece* piece = (*each.*layout).find(address, then_ns)) return {*piece, each};
      if (each->lacks_start) break;  // It may have replaced what it had from its parent.
      then_ns = each->since_ns;
    }
    return {};
  };
  // A fault below the stack is sampled before the stack grows.
  const auto recorded_or_later = [&]() -> Found {
    if (Found found = recorded(); found.owner) return found;
    const Piece* piece = (*image.*layout).find_later(address, time_ns);
    return piece != nullptr ? Found{*piece, image} : Found{};
  };
  if (Found found = recorded(); found.owner) return found;
  complete(image);
  if (Found found = recorded_or_later(); found.owner || !must_exist) return found;
  update();
  if (Found found = recorded_or_later(); found.owner) return found;
  return read_proc(*image) ? recorded_or_later() : Found{};
}

std::optional<binary::CodeMapping> Tracker::open(const Found& found, uint64_t address,
                                                 Image* heir) {
  const Piece& piece = found.piece;
  Source& source = *piece.source;
  const bool was_out_of_reach = source.file && !source.file->fd.valid();
  if (source.opened_ns == 0 ||
      (was_out_of_reach && source.opened_ns + kReopenPauseNs < monotonic_ns())) {
    source.file = files_.open(source.mapping, found.owner->mapper);
    source.opened_ns = monotonic_ns();
  }
  if (source.file) {
    const uint64_t offset = piece.offset_of(piece.start);
    if (offset >= kOffsetSpan || piece.end - piece.start > kOffsetSpan - offset)
      return std::nullopt;
    return {{piece.start, piece.end, code_in_file(source.file->id, offset), source.file}};
  }
  // Generated code is named per process.
  const uint64_t base = address & ~(kOffsetSpan - 1);
  const auto file_of = [&](Image& image, const binary::CodeFilePtr& inherited) {
    binary::CodeFilePtr& known = image.anonymous[base];
    if (!known)
      known = files_.add_anonymous(image.mapper, base, image.jit_dump, inherited, image.program_ns);
    return known;
  };
  binary::CodeFilePtr file = file_of(*found.owner, nullptr);
  if (heir != nullptr) file = file_of(*heir, file);
  const uint64_t start = std::max(piece.start, base);
  return {
      {start, std::min(piece.end, base + kOffsetSpan), code_in_file(file->id, start - base), file}};
}

// Only an address that runs is compared: the copy is made after its memory is mapped.
std::optional<binary::CodeMapping> Tracker::moved_code(const Found& found, const Mapper& mapper,
                                                       uint64_t address) {
  Source& source = *found.piece.source;
  if (std::exchange(source.was_compared, true))
    return source.copied && source.copied->holds(address) ? source.copied : std::nullopt;
  for (const Mapping& origin : std::vector(source.origins)) {
    const binary::CodeFilePtr file = files_.open(origin, mapper);
    if (!file || file->summary.code.empty()) continue;
    const auto compare = [pid = mapper.pid, anonymous = source.mapping, address, origin, file] {
      return find_moved_code(live_thread(pid), anonymous, address, origin, file);
    };
    source.copied = calls_.run(TimedCalls::alone(mapper.pid), compare).value_or(std::nullopt);
    if (source.copied) break;
  }
  return source.copied;
}

std::string Tracker::read_code(pid_t pid, uint64_t address, size_t size) {
  return calls_
      .run(TimedCalls::alone(pid), [=] { return read_memory(live_thread(pid), address, size); })
      .value_or("");
}

std::optional<binary::CodeMapping> Tracker::code_at(pid_t pid, uint64_t time_ns, uint64_t address,
                                                    bool is_known_code) {
  const std::shared_ptr<Image> image = image_at(pid, time_ns);
  const Found found = image ? find(image, &Image::code, time_ns, address, is_known_code) : Found{};
  if (!found.owner) return std::nullopt;
  // A mapping shows what its file holds at present.
  Source& source = *found.piece.source;
  if (source.file && source.file->fd.valid() &&
      binary::FileStamp::of(source.file->fd.get()) != source.file->stamp &&
      !changed_since(source.file->fd, time_ns)) {
    source.opened_ns = 0;
  }
  std::optional<binary::CodeMapping> mapping = moved_code(found, image->mapper, address);
  if (!mapping) mapping = open(found, address, image != found.owner ? image.get() : nullptr);
  if (mapping) files_.mark_used(mapping->file->id);
  if (image->jit_dump) jit_clock_.follow(pid);
  return mapping;
}

std::vector<binary::CodeMapping> Tracker::all_code(pid_t pid, uint64_t time_ns) {
  const std::shared_ptr<Image> image = image_at(pid, time_ns);
  if (!image) return {};
  complete(image);
  std::vector<binary::CodeMapping> mappings;
  for (std::shared_ptr<Image> each = image; each; each = each->parent) {
    for (const auto& [end, piece] : each->code.pieces()) {
      if (auto mapping = open({piece, each}, piece.start)) mappings.push_back(std::move(*mapping));
    }
  }
  return mappings;
}

// Variables follow their image's code, and constants may precede it.
profile::DataPlace Tracker::place_in_image(const std::shared_ptr<Image>& image, uint64_t time_ns,
                                           uint64_t address) {
  std::vector<uint64_t> nearby;
  for (const Image* each = image.get(); each != nullptr; each = each->parent.get()) {
    const auto& pieces = each->code.pieces();
    const auto above = pieces.upper_bound(address);
    if (above != pieces.begin()) nearby.push_back(std::prev(above)->second.start);
    if (above != pieces.end()) nearby.push_back(above->second.start);
  }
  for (const uint64_t code : nearby) {
    const Found found = find(image, &Image::code, time_ns, code, false);
    const auto mapping = found.owner ? open(found, code) : std::nullopt;
    if (const auto offset = mapping ? image_offset(*mapping, address) : std::nullopt) {
      files_.mark_used(mapping->file->id);
      return {mapping->file->path, mapping->file, *offset};
    }
  }
  return {};
}

profile::DataPlace Tracker::data_place(pid_t pid, uint64_t time_ns, uint64_t address,
                                       uint64_t area) {
  if (code_is_kernel(address)) return {.offset = address, .is_kernel = true};
  const std::shared_ptr<Image> image = image_at(pid, time_ns);
  if (!image) return {};
  complete(image);
  if (profile::DataPlace place = place_in_image(image, time_ns, address); place.image) return place;
  if (area == DATA_ANONYMOUS) return {"[anon]"};
  if (area == DATA_HEAP || area == DATA_STACK) return {area == DATA_HEAP ? "[heap]" : "[stack]"};

  const Found found = find(image, &Image::data, time_ns, address, true);
  const uint64_t inode = area - DATA_FIRST_FILE;
  if (area != DATA_UNKNOWN && (!found.owner || found.piece.source->mapping.inode != inode)) {
    // It has been moved here. Or else this is overlayfs, whose records have other numbers.
    for (const Image* each = image.get(); each != nullptr; each = each->parent.get()) {
      for (const auto& [end, piece] : each->data.pieces()) {
        if (piece.source->mapping.inode == inode) return {piece.source->mapping.name};
      }
    }
  }
  if (!found.owner) return {};
  const std::string& name = found.piece.source->mapping.name;
  return {name.empty() ? "[anon]" : name};
}

}  // namespace bpfsamp::host

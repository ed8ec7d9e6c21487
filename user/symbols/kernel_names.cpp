#include "symbols/kernel_names.h"

#include <fcntl.h>

#include <absl/strings/escaping.h>

#include "base/files.h"
#include "base/text.h"
#include "base/time.h"
#include "binary/demangle.h"
#include "binary/file_range.h"

namespace bpfsamp::symbols {
namespace {

constexpr size_t kMaxRemembered = 7000;
constexpr uint64_t kMaxAnnounced = 4096;

std::string kernel_build_id(const std::string& notes_path) {
  using namespace std::string_view_literals;
  constexpr std::string_view kNoteStart = "\4\0\0\0\x14\0\0\0\3\0\0\0GNU\0"sv;
  constexpr size_t kIdBytes = 0x14;
  const std::string notes = read_file(notes_path, kMiB).value_or("");
  const size_t start = notes.find(kNoteStart);
  if (start == std::string::npos) return {};
  return absl::BytesToHexString(notes.substr(start + kNoteStart.size(), kIdBytes));
}

// The address of the first code symbol, which is near the top. 0 if addresses are hidden.
Result<uint64_t> first_code_address(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return system_failure("cannot open " + path);
  const binary::FileRange content(file.get(), 0, kMiB);
  for (std::string text;;) {
    const std::string piece = content.bytes(text.size(), 4096);
    if (piece.empty()) return failure(path + " lists no code");
    text += piece;
    const size_t type = std::min(text.find(" T "), text.find(" t "));
    if (type == std::string::npos) continue;
    const size_t line = text.rfind('\n', type) + 1;
    return parse_digits(std::string_view(text).substr(line, type - line), 16).value_or(0);
  }
}

}  // namespace

Status KernelNames::start() {
  kernel_.start = TRY(first_code_address(root_ + "/proc/kallsyms"));
  // The lookup would work all the same, but the administrator has said no.
  if (kernel_.start == 0) {
    return failure("the kernel hides its addresses",
                   "set the sysctl kernel.kptr_restrict to 0 or 1, and run with CAP_SYSLOG");
  }
  kernel_.build_id = kernel_build_id(root_ + "/sys/kernel/notes");
  if (!lookup_) return Unexpected(lookup_.error());
  usable_ = true;
  return {};
}

std::optional<KernelSymbol> KernelNames::find(uint64_t address) {
  if (!std::exchange(started_, true)) {
    if (const Status status = start(); !status) {
      const Error& error = status.error();
      warnings_.add("kernel frames have no names: " + error.cause +
                    (error.fix.empty() ? "" : "; " + error.fix));
    }
  }
  return usable_ ? lookup_->find(address) : std::nullopt;
}

// Read again after a second, since a module can come back elsewhere.
const KernelNames::Module& KernelNames::module_named(const std::string& name) {
  Module& module = modules_[name];
  const uint64_t now = monotonic_ns();
  if (module.read_ns == 0 || now - module.read_ns > 1'000'000'000) {
    const std::string folder = root_ + "/sys/module/" + name;
    module = {parse_number(read_value(folder + "/sections/.text").value_or("")).value_or(0),
              kernel_build_id(folder + "/notes/.note.gnu.build-id"), now};
  }
  return module;
}

KernelLocation KernelNames::locate(uint64_t address, uint64_t time_ns) {
  const std::lock_guard lock(mutex_);
  if (const auto known = in_image_.find(address); known != in_image_.end()) {
    return {known->second, "[kernel]", kernel_.build_id, address - kernel_.start};
  }
  std::optional<KernelSymbol> symbol = find(address);
  for (const Announced& program : announced_) {
    if (address - program.start >= program.size) continue;
    if (program.time_ns > time_ns) {
      symbol.reset();  // It has taken the place of what was sampled.
      continue;
    }
    if (!symbol) symbol = {program.name, "", address - program.start};
    break;
  }
  if (!symbol) return {"[kernel]", "[kernel]"};

  KernelLocation location{binary::demangle(symbol->name), "[bpf]", "", symbol->offset};
  // The kernel's own functions start with bpf_prog_ too, but go on without a 16-digit tag.
  constexpr std::string_view kProgram = "bpf_prog_";
  if (symbol->name.starts_with(kProgram) && symbol->name.size() >= kProgram.size() + 16 &&
      parse_digits(symbol->name.substr(kProgram.size(), 16), 16)) {
    return location;
  }
  const Module& module = symbol->module.empty() ? kernel_ : module_named(symbol->module);
  location.module = symbol->module.empty() ? "[kernel]" : '[' + symbol->module + ']';
  location.build_id = module.build_id;
  // The distance to code outside the image, such as a trampoline, would give its address away.
  constexpr uint64_t kMaxImageBytes = 64 * kMiB;
  if (module.start != 0 && address - module.start < kMaxImageBytes) {
    location.offset = address - module.start;
    if (in_image_.size() == kMaxRemembered) in_image_.clear();
    if (&module == &kernel_) in_image_[address] = location.function;
  }
  return location;
}

std::string KernelNames::symoff(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const std::optional<KernelSymbol> symbol = find(address);
  return symbol ? fmt::format("{}+{:#x}", binary::demangle(symbol->name), symbol->offset)
                : "[kernel]";
}

std::string KernelNames::variable(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const std::optional<KernelSymbol> symbol = find(address);
  return symbol ? binary::demangle(symbol->name) : "";
}

void KernelNames::announce(uint64_t address, uint32_t size, std::string name, uint64_t time_ns) {
  const std::lock_guard lock(mutex_);
  announced_.push_front({address, size, time_ns, std::move(name)});
  if (announced_.size() > kMaxAnnounced) announced_.pop_back();
}

}  // namespace bpfsamp::symbols

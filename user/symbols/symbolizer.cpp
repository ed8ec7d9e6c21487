#include "symbols/symbolizer.h"

#include "base/files.h"
#include "base/time.h"
#include "symbols/debuginfod_client.h"
#include "symbols/elf_file_names.h"
#include "symbols/file_cache.h"
#include "symbols/jit_file_names.h"
#include "symbols/kernel_names.h"
#include "symbols/warnings.h"

namespace bpfsamp::symbols {

struct Symbolizer::State {
  State(Detail detail, size_t memory_budget) : detail(detail), files(memory_budget, monotonic_ns) {}

  template <typename Ask>
  auto ask(const binary::CodeFile& file, Ask question) {
    const FileCache::Use use = files.begin_use(file.id, [&]() -> std::shared_ptr<FileNames> {
      if (file.kind == binary::CodeFile::Kind::kAnonymous)
        return std::make_shared<JitFileNames>(warnings);
      return std::make_shared<ElfFileNames>(detail, debuginfod, warnings);
    });
    auto answer = question(use);
    files.end_use(file.id);
    return answer;
  }

  const Detail detail;
  Warnings warnings;
  DebuginfodClient debuginfod{warnings};
  KernelNames kernel{warnings};
  FileCache files;
};

Symbolizer::Symbolizer(Detail detail)
    : Symbolizer(detail, (detail == Detail::kFull ? 1024 : 12) * kMiB) {}

Symbolizer::Symbolizer(Detail detail, size_t memory_budget)
    : state_(std::make_unique<State>(detail, memory_budget)) {}

Symbolizer::~Symbolizer() = default;

Location Symbolizer::locate(const binary::CodeFile& file, uint64_t offset) {
  return state_->ask(file,
                     [&](const auto& use) { return use.names->locate(file, offset, use.room); });
}

std::string Symbolizer::function(const binary::CodeFile& file, uint64_t offset) {
  return state_->ask(file, [&](const auto& use) { return use.names->function(file, offset); });
}

std::string Symbolizer::variable(const binary::CodeFile& file, uint64_t image_offset) {
  return state_->ask(file,
                     [&](const auto& use) { return use.names->variable(file, image_offset); });
}

Location Symbolizer::locate_kernel(uint64_t address) { return state_->kernel.locate(address); }

std::string Symbolizer::kernel_variable(uint64_t address) {
  return state_->kernel.variable(address);
}

void Symbolizer::add_kernel_symbol(uint64_t address, uint32_t size, std::string name) {
  state_->kernel.announce(address, size, std::move(name));
}

void Symbolizer::forget(uint32_t file_id) { state_->files.forget(file_id); }

size_t Symbolizer::memory() const { return state_->files.memory(); }

std::vector<std::string> Symbolizer::take_warnings() { return state_->warnings.take(); }

}  // namespace bpfsamp::symbols

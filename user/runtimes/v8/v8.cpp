// V8's layouts, from the constants that it exports for debuggers.
#include <set>

#include <fmt/core.h>

#include "binary/exports.h"
#include "binary/frame_table.h"
#include "runtimes/jit_walker.h"
#include "runtimes/v8/v8_reader.h"
// After the walker, which it is written against.
#include "bpfsamp/runtimes/v8_step.h"

namespace bpfsamp::runtimes {
namespace {

constexpr int kOldestV8 = 10;  // Node 18.
constexpr int kNewestV8 = 14;  // Node 26.

// Stripping takes their symbols. They are a file's only long stretch of code without unwind tables.
Range find_builtins(const binary::ElfFile& elf) {
  constexpr uint64_t kLeastBytes = 512 << 10;
  constexpr size_t kLeastVariety = 32;  // Unlike padding.
  std::optional<binary::FrameTable> table = binary::FrameTable::of_eh_frame(elf);
  for (const auto& [start, end] :
       table ? table->gaps(kLeastBytes) : std::vector<std::pair<uint64_t, uint64_t>>()) {
    const std::string sample = elf.content_at(start + ((end - start) / 2)).bytes(0, 4096);
    if (std::set(sample.begin(), sample.end()).size() >= kLeastVariety) return {start, end};
  }
  return {};
}

RuntimeFile describe_v8(const binary::ElfFile& elf) {
  RuntimeFile file;
  const binary::Exports exports(elf);
  // Those that are 0 take no room in the file.
  const auto value = [&elf](const Elf64_Sym& symbol) {
    return elf.content_at(symbol.st_value).get<int32_t>(0).value_or(0);
  };
  exports.for_each("v8dbg_", [&](std::string_view name, const Elf64_Sym& symbol) {
    file.add(std::string(name), value(symbol));
  });
  file.add("version", value(exports.find(kV8.signature).value_or(Elf64_Sym{})));
  const Range builtins = find_builtins(elf);
  // They are aligned to a page, and mapped a second time from there.
  anchor_at(elf, builtins.start + ANCHOR_ALIGNMENT - 1, file);
  if (const auto start = elf.layout().offset_of(builtins.start); start && builtins.end != 0)
    file.code.push_back({*start, *start + (builtins.end - builtins.start)});
  return file;
}

class V8 : public Runtime {
 public:
  explicit V8(const RuntimeFile& file) {
    const int64_t version = file.find("version").value_or(0);
    const auto need = [&](const char* name) {
      if (!file.find(name)) lacking_ = name;
      return static_cast<uint16_t>(file.find(name).value_or(0));
    };
    const auto maybe = [&](const char* name, int otherwise = 0) {
      return static_cast<uint16_t>(file.find(name).value_or(otherwise));
    };
    // What the constants lack follows from their neighbours, or from the version.
    constexpr int kFunctionTypes = 16;
    const uint16_t first_function = maybe("FirstJSFunctionType", need("type_JSFunction__"));
    layout_ = {
        .builtins_start = file.code.at(0).start - file.anchor,
        .builtins_bytes = file.code[0].end - file.code[0].start,
        .map_type = need("class_Map__instance_type__"),
        .first_function_type = first_function,
        .function_types = static_cast<uint16_t>(
            maybe("LastJSFunctionType", first_function + kFunctionTypes - 1) - first_function + 1),
        .function_shared = need("class_JSFunction__shared__"),
        .shared_data = maybe("class_SharedFunctionInfo__function_data__", 8),
        .shared_script = need("class_SharedFunctionInfo__script_"),
        .shared_literal_id = static_cast<uint16_t>(need("class_SharedFunctionInfo__flags__") + 4),
        .script_id = static_cast<uint16_t>(need("class_Script__line_ends__") + 8),
        .bytecode_slot = static_cast<int16_t>(need("off_fp_bytecode_array")),
        .bytecode_offset_slot = static_cast<int16_t>(need("off_fp_bytecode_offset"))};
    const bool is_trusted = version >= 12;  // Code and bytecode have moved to a space of their own.
    names_ = {.shared_type = need("type_SharedFunctionInfo__"),
              .scope_type = need("type_ScopeInfo__"),
              .script_type = need("type_Script__"),
              .bytecode_type = need("type_BytecodeArray__"),
              .code_type = need("type_Code__"),
              .stream_type = maybe("type_InstructionStream__"),
              .wrapper_type = maybe("type_SharedFunctionInfoWrapper__"),
              .positions_type = maybe("type_TrustedByteArray__", need("type_ByteArray__")),
              .shared_name = need("class_SharedFunctionInfo__name_or_scope_info__"),
              .scope_locals_index = need("scopeinfo_idx_ncontextlocals"),
              .scope_variables_index = need("scopeinfo_idx_first_vars"),
              .script_source = need("class_Script__source__"),
              .script_name = need("class_Script__name__"),
              .bytecode_header = need("class_BytecodeArray__data__"),
              .bytecode_positions = static_cast<uint16_t>(is_trusted ? 24 : 32),
              .code_header = maybe("class_InstructionStream__instruction_start__",
                                   maybe("class_Code__instruction_start__")),
              .code_data = maybe("class_Code__deoptimization_data__", is_trusted ? 8 : 16),
              .code_positions = maybe("class_Code__source_position_table__", is_trusted ? 16 : 24),
              .data_literals_index = maybe("DeoptimizationDataLiteralArrayIndex", 2),
              .data_shared_index = maybe("DeoptimizationDataWrappedSharedFunctionInfoIndex",
                                         maybe("DeoptimizationDataSharedFunctionInfoIndex", 6)),
              .data_inlining_index = maybe("DeoptimizationDataInliningPositionsIndex", 7),
              .has_breakable_positions = version >= 14};
  }

  [[nodiscard]] const std::string& lacking() const { return lacking_; }
  [[nodiscard]] runtime layout() const override { return {.kind = RUNTIME_V8, .v8 = layout_}; }
  [[nodiscard]] std::unique_ptr<FrameReader> reader(uint64_t /*anchor_address*/) const override {
    return v8_reader(layout_, names_);
  }
  [[nodiscard]] bool step(jit_walk& walk) const override { return v8_step(&walk, &layout_) != 0; }

 private:
  v8_layout layout_{};
  V8Names names_;
  std::string lacking_;
};

Result<RuntimePtr> open_v8(const RuntimeFile& file, Memory& /*memory*/,
                           uint64_t /*anchor_address*/) {
  const std::string fix = "use node 18 to 26, or run it with --perf-basic-prof";
  const int64_t version = file.find("version").value_or(0);
  if (version < kOldestV8 || version > kNewestV8)
    return failure(fmt::format("V8 {} is not known", version), fix);
  if (file.code.empty()) return failure("V8's builtins were not found", fix);
  // With compressed pointers, as in Chromium and Electron, a map is smaller.
  if (file.find("class_Map__instance_type__") != 12)
    return failure("this V8 compresses its pointers", fix);
  auto v8 = std::make_shared<V8>(file);
  if (!v8->lacking().empty()) return failure("this V8 does not describe " + v8->lacking(), fix);
  return v8;
}

}  // namespace

const RuntimeType kV8{RUNTIME_V8, "v8", "_ZN2v88internal7Version6major_E", describe_v8, open_v8};

}  // namespace bpfsamp::runtimes

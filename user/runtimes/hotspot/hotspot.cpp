// HotSpot's layouts, from its own tables. Members move between versions, so most have aliases.
#include <fmt/core.h>

#include "runtimes/hotspot/hotspot_reader.h"
#include "runtimes/hotspot/vm_structs.h"
#include "runtimes/jit_walker.h"
// After the walker, which it is written against.
#include "bpfsamp/runtimes/hotspot_step.h"

namespace bpfsamp::runtimes {
namespace {

hotspot_layout walk_layout(VmStructs& vm) {
  const auto at = [&vm](auto... names) { return static_cast<uint16_t>(vm.need({names...})); };
  const bool has_heap_list = vm.find("CodeCache::_heaps").has_value();
  const uint16_t memory = at("CodeHeap::_memory");
  const uint16_t low = at("VirtualSpace::_low_boundary");
  const int64_t references = vm.need({"Symbol::_refcount", "Symbol::_hash_and_refcount"});
  return {.heaps = static_cast<int32_t>(vm.need({"CodeCache::_heaps", "CodeCache::_heap"})),
          .interpreter = static_cast<int32_t>(vm.need({"AbstractInterpreter::_code"})),
          .collector = static_cast<int32_t>(vm.need({"Universe::_collectedHeap"})),
          .collector_runs = at("CollectedHeap::_total_collections"),
          .has_heap_list = has_heap_list,
          .list_length = at("GrowableArrayBase::_len", "GenericGrowableArray::_len"),
          .list_data = at("GrowableArray<int>::_data"),
          .heap_low = static_cast<uint16_t>(memory + low),
          .heap_high = static_cast<uint16_t>(memory + at("VirtualSpace::_high_boundary")),
          .heap_map = static_cast<uint16_t>(at("CodeHeap::_segmap") + low),
          .heap_shift = at("CodeHeap::_log2_segment_size"),
          .heap_block_bytes = at("HeapBlock"),
          .queue_start = at("StubQueue::_stub_buffer"),
          .queue_size = at("StubQueue::_buffer_limit"),
          .blob_header_size = at("CodeBlob::_header_size"),
          .blob_frame_size = at("CodeBlob::_frame_size"),
          .blob_frame_complete = at("CodeBlob::_frame_complete_offset"),
          .blob_code = at("CodeBlob::_code_begin", "CodeBlob::_code_offset"),
          .has_code_pointer = vm.find("CodeBlob::_code_begin").has_value(),
          .nmethod_bytes = at("nmethod"),
          .nmethod_id = at("nmethod::_compile_id"),
          .nmethod_stubs = at("nmethod::_stub_offset"),
          .nmethod_original_pc = at("nmethod::_orig_pc_offset"),
          .method_const = at("Method::_constMethod"),
          .const_pool = at("ConstMethod::_constants"),
          .const_name = at("ConstMethod::_name_index"),
          .const_bytes = at("ConstMethod"),
          .pool_holder = at("ConstantPool::_pool_holder"),
          .pool_bytes = at("ConstantPool"),
          .class_name = at("Klass::_name"),
          // The tables lack this. JDK 9 added a slot, as it added the list of heaps.
          .bytecode_slot = static_cast<uint16_t>(has_heap_list ? 64 : 56),
          .symbol_mask = ~(uint64_t{0xffff} << (references % 8 * 8))};
}

HotSpotNames names_layout(VmStructs& vm) {
  const auto at = [&vm](auto... names) { return static_cast<uint16_t>(vm.need({names...})); };
  const auto maybe = [&vm](std::string_view name) {
    return static_cast<uint16_t>(vm.find(name).value_or(0));
  };
  const uint16_t immutable = maybe("nmethod::_immutable_data");
  const uint16_t scopes = maybe("CompiledMethod::_scopes_data_begin");
  HotSpotNames::Part metadata{maybe("CodeBlob::_mutable_data")};
  if (metadata.pointer != 0) {
    metadata.offset = at("CodeBlob::_relocation_size");
  } else if (immutable != 0) {
    metadata = {0, at("CodeBlob::_data_offset"), at("nmethod::_metadata_offset")};
  } else {
    metadata.offset = at("nmethod::_metadata_offset");
  }
  return {.call_stub_return = vm.need({"StubRoutines::_call_stub_return_address"}),
          // The same release renamed this member.
          .avoids_zero_bytes =
              !vm.find("GrowableArrayBase::_max") && !vm.find("GenericGrowableArray::_max"),
          .block_used = at("HeapBlock::Header::_used"),
          .blob_name = at("CodeBlob::_name"),
          .blob_size = at("CodeBlob::_size"),
          .nmethod_method = at("nmethod::_method", "CompiledMethod::_method"),
          .pcs = {immutable, at("nmethod::_scopes_pcs_offset")},
          .pcs_end = {immutable, immutable != 0 ? at("nmethod::_scopes_data_offset")
                                                : at("nmethod::_dependencies_offset")},
          .scopes = scopes != 0 ? HotSpotNames::Part{scopes}
                                : HotSpotNames::Part{immutable, at("nmethod::_scopes_data_offset")},
          .metadata = metadata,
          .pc_bytes = std::max<uint16_t>(at("PcDesc"), 1),
          .pc_offset = at("PcDesc::_pc_offset"),
          .pc_scope = at("PcDesc::_scope_decode_offset"),
          .const_size = at("ConstMethod::_constMethod_size"),
          .const_flags = at("ConstMethod::_flags._flags", "ConstMethod::_flags"),
          .const_code_size = at("ConstMethod::_code_size"),
          .pool_source = maybe("ConstantPool::_source_file_name_index"),
          .class_source =
              at("InstanceKlass::_source_file_name_index", "ConstantPool::_source_file_name_index"),
          .symbol_length = at("Symbol::_length"),
          .symbol_body = at("Symbol::_body")};
}

class HotSpot : public Runtime {
 public:
  explicit HotSpot(VmStructs& vm) : layout_(walk_layout(vm)), names_(names_layout(vm)) {}

  [[nodiscard]] runtime layout() const override {
    return {.kind = RUNTIME_HOTSPOT, .hotspot = layout_};
  }
  [[nodiscard]] std::unique_ptr<FrameReader> reader(uint64_t anchor_address) const override {
    return hotspot_reader(layout_, names_, anchor_address);
  }
  [[nodiscard]] bool step(jit_walk& walk) const override {
    return hotspot_step(&walk, &layout_) != 0;
  }

 private:
  hotspot_layout layout_;
  HotSpotNames names_;
};

Result<RuntimePtr> open_hotspot(const RuntimeFile& file, Memory& memory, uint64_t anchor_address) {
  VmStructs vm(file, memory, anchor_address);
  // The library's constructors fill the tables, long before it has an interpreter.
  const std::optional<int64_t> interpreter = vm.find("AbstractInterpreter::_code");
  if (!interpreter || memory.word(anchor_address + *interpreter) == 0) return nullptr;
  auto hotspot = std::make_shared<HotSpot>(vm);
  if (!vm.lacking().empty()) {
    return failure(fmt::format("this JVM does not describe {}", vm.lacking()),
                   "use JDK 8 to 25, or -XX:+PreserveFramePointer and a perf map");
  }
  return hotspot;
}

}  // namespace

const RuntimeType kHotSpot{RUNTIME_HOTSPOT, "jvm", "gHotSpotVMStructs", VmStructs::describe,
                           open_hotspot};

}  // namespace bpfsamp::runtimes

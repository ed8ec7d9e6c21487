#include "kernel/kernel_types.h"

#include <sys/mman.h>

#include <memory>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <bpf/btf.h>

#include "base/files.h"
#include "base/kernel_features.h"

namespace bpfsamp::kernel {
namespace {

using Btf = std::unique_ptr<btf, decltype(&btf__free)>;

// Empty unless it is a struct or union.
std::string_view composite_name(const btf& types, uint32_t id) {
  const btf_type* type = btf__type_by_id(&types, id);
  return btf_is_composite(type) ? btf__name_by_offset(&types, type->name_off) : "";
}

// Copies types with all that they contain. Offsets do not depend on what pointers point to.
class TypeCopier {
 public:
  TypeCopier(const btf& from, btf& to) : from_(from), to_(to) {}

  Result<uint32_t> copy(uint32_t id) {
    if (const auto known = copies_.find(id); known != copies_.end()) return known->second;
    const btf_type* type = btf__type_by_id(&from_, id);
    const int added = btf__add_type(&to_, &from_, type);
    if (added < 0) return system_failure("cannot copy the kernel's types", -added);
    // It moves as more are added.
    const auto its_copy = [&] { return const_cast<btf_type*>(btf__type_by_id(&to_, added)); };
    if (btf_is_composite(type)) {
      for (int i = 0; i < btf_vlen(type); ++i) {
        const uint32_t member = TRY(copy(btf_members(type)[i].type));
        btf_members(its_copy())[i].type = member;
      }
    } else if (btf_is_array(type)) {
      const uint32_t element = TRY(copy(btf_array(type)->type));
      const uint32_t index = TRY(copy(btf_array(type)->index_type));
      *btf_array(its_copy()) = {element, index, btf_array(type)->nelems};
    } else if (btf_is_mod(type) || btf_is_typedef(type) || btf_is_ptr(type)) {
      const uint32_t target = TRY(copy(btf_is_ptr(type) ? 0 : type->type));
      its_copy()->type = target;
    }
    return copies_[id] = added;
  }

 private:
  const btf& from_;
  btf& to_;
  absl::flat_hash_map<uint32_t, uint32_t> copies_{{0, 0}};
};

}  // namespace

Result<Fd> extract_kernel_types(const btf& object) {
  TRY(require_kernel_types());
  const Btf all(read_kernel_types(), btf__free);
  const Btf needed(all ? btf__new_empty() : nullptr, btf__free);
  if (!needed) return system_failure("cannot read the kernel's types");
  absl::flat_hash_set<std::string_view> names;
  for (uint32_t id = 1; id < btf__type_cnt(&object); ++id) {
    const std::string_view name = composite_name(object, id);
    names.insert(
        name.substr(0, name.find("___")));  // That suffix tells variants of one type apart.
  }
  names.erase("");
  TypeCopier copier(*all, *needed);
  for (uint32_t id = 1, count = btf__type_cnt(all.get()); id < count; ++id) {
    const std::string_view name = composite_name(*all, id);
    if (!name.empty() && names.contains(name)) TRY(copier.copy(id));
  }
  uint32_t size = 0;
  const void* bytes = btf__raw_data(needed.get(), &size);
  Fd file(bytes != nullptr ? memfd_create("types", MFD_CLOEXEC) : -1);
  if (!file.valid()) return system_failure("cannot keep the kernel's types");
  TRY(write_all(file.get(), {static_cast<const char*>(bytes), size}, "the kernel's types"));
  return file;
}

}  // namespace bpfsamp::kernel

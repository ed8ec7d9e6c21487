// The kernel's static tracepoints.
#include <fmt/core.h>

#include "sources/kinds.h"

namespace bpfsamp::sources {
namespace {

__u8 kind_of(events::Field::Type type) {
  switch (type) {
    case events::Field::Type::kSigned:
      return FIELD_SIGNED;
    case events::Field::Type::kCharacters:
      return FIELD_CHARACTERS;
    case events::Field::Type::kDataLoc:
      return FIELD_DATA_LOC;
    case events::Field::Type::kRelLoc:
      return FIELD_REL_LOC;
    default:
      return FIELD_UNSIGNED;
  }
}

}  // namespace

Status plan_tracepoint(Sampling& sampling, const Request& request) {
  sampling.program = "on_tracepoint";
  sampling.attachment = Attachment::kEverywhere;
  const std::string& name = sampling.event.name;
  settings& fixed = sampling.fixed;
  fixed.ip_from_task = name.starts_with("syscalls:") || name.starts_with("raw_syscalls:");
  if (fixed.ip_from_task ? fixed.skip_user : fixed.skip_kernel) {
    return mistake(fmt::format("the event '{}' would never fire: it belongs to {} code", name,
                               fixed.ip_from_task ? "user" : "kernel"),
                   "leave out the modifier");
  }
  thin_in_program(sampling);
  size_t index = 0;
  for (const events::Field& field : TRY(fields_read(sampling.event, request.plan))) {
    fixed.fields[index++] = {static_cast<__u16>(field.offset), static_cast<__u8>(field.size),
                             kind_of(field.type)};
  }
  return refuse_vectors(sampling, request.plan);
}

}  // namespace bpfsamp::sources

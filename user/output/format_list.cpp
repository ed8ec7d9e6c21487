#include "output/format_list.h"

#include "base/text.h"
#include "export/comparison_metrics.h"
#include "export/prometheus.h"
#include "formats/comparison_json.h"
#include "formats/folded.h"
#include "formats/json.h"
#include "formats/pprof.h"
#include "formats/speedscope.h"
#include "render/annotation.h"
#include "render/comparison_table.h"
#include "render/html.h"
#include "render/table.h"

namespace bpfsamp::output {
namespace {

template <auto kWrite>
void in_any_layout(const profile::Profile& profile, const render::Layout& /*layout*/,
                   formats::Sink& sink) {
  kWrite(profile, sink);
}

void write_json(const profile::Profile& profile, const render::Layout& layout,
                formats::Sink& sink) {
  formats::write_json_with(profile, render::annotations_json(profile, *layout.view), sink);
}

template <auto kWrite>
void compare_rows(const profile::Comparison& comparison, const render::Layout& layout,
                  formats::Sink& sink) {
  kWrite(comparison, layout.view->in_shares, sink);
}

void compare_in_json(const profile::Comparison& comparison, const render::Layout& layout,
                     formats::Sink& sink) {
  const render::ReportView& view = *layout.view;
  formats::write_comparison_json(comparison, view.rows.value_or(SIZE_MAX), view.in_shares,
                                 render::annotations_json(comparison, view), sink);
}

void compare_in_metrics(const profile::Comparison& comparison, const render::Layout& layout,
                        formats::Sink& sink) {
  exporting::write_comparison_metrics(comparison, layout.view->rows.value_or(SIZE_MAX),
                                      layout.view->in_shares, sink);
}

constexpr Format kFormats[] = {
    {"table", ".txt", render::write_table, render::write_comparison_table, Format::kForPeople},
    {"json", ".json", write_json, compare_in_json, Format::kKeepsDetails | Format::kHasListings},
    {"folded", ".folded", in_any_layout<formats::write_folded>,
     compare_rows<formats::write_comparison_folded>},
    {"pprof", ".pb.gz", in_any_layout<formats::write_pprof>,
     compare_rows<formats::write_comparison_pprof>,
     Format::kKeepsDetails | Format::kShowsLines | Format::kBinary},
    {"html", ".html", render::write_html, render::write_comparison_html,
     Format::kForPeople | Format::kKeepsDetails | Format::kShowsCode},
    {"speedscope", ".speedscope.json", in_any_layout<formats::write_speedscope>,
     compare_rows<formats::write_comparison_speedscope>},
    {"prometheus", ".prom", in_any_layout<exporting::write_prometheus>, compare_in_metrics},
};

std::string list_formats(std::string_view Format::* field) {
  std::string list;
  formats::Separator comma(", ");
  for (const Format& format : kFormats) list.append(comma()).append(format.*field);
  return list;
}

}  // namespace

Result<const Format*> format_named(std::string_view name) {
  const std::string wanted = lower_case(trim(name));
  for (const Format& format : kFormats) {
    if (wanted == format.name || wanted == format.extension.substr(1)) return &format;
  }
  return mistake(fmt::format("unknown format '{}'", name),
                 "use one of " + list_formats(&Format::name));
}

Result<const Format*> format_of_file(const std::string& path) {
  const std::string lower = lower_case(path);
  const Format* longest = nullptr;
  for (const Format& format : kFormats) {
    if (lower.ends_with(format.extension) &&
        (longest == nullptr || format.extension.size() > longest->extension.size()))
      longest = &format;
  }
  if (longest != nullptr) return longest;
  return mistake(fmt::format("the extension of '{}' names no format", path),
                 fmt::format("end the name in one of {}, or write to stdout with --format",
                             list_formats(&Format::extension)));
}

}  // namespace bpfsamp::output

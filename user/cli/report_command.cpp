#include "cli/report_command.h"

#include <memory>

#include "cli/output_options.h"
#include "formats/saved_result.h"
#include "profile/comparison.h"

namespace bpfsamp::cli {
namespace {

struct ReportOptions {
  std::string file;
  std::string base;
  OutputOptions output;
};

Result<int> report(const ReportOptions& options) {
  if (options.file.empty()) {
    return mistake("no file to report", "name a .json or .pb.gz file that `run -o` saved");
  }
  auto destinations = TRY(options.output.open());
  if (options.base.empty()) {
    const profile::Profile saved = TRY(formats::load_saved_result(options.file));
    TRY(destinations.write(saved));
    return 0;
  }
  TRY(destinations.check_comparable());
  profile::Profile base = TRY(formats::load_saved_result(options.base));
  profile::Profile newer = TRY(formats::load_saved_result(options.file));
  const profile::Comparison comparison = TRY(profile::compare(std::move(base), std::move(newer)));
  TRY(destinations.write_comparison(comparison));
  return 0;
}

}  // namespace

Command report_command() {
  auto options = std::make_shared<ReportOptions>();
  Command command{
      .name = "report",
      .summary = "Render or compare saved results, without privileges",
      .options = {{"file", "FILE", "A saved .json or .pb.gz result; - is stdin", "",
                   &options->file},
                  {"--base", "FILE", "Compare with this earlier result, as a table or as .html",
                   "Comparison", &options->base}},
      .examples = {"bpfsamp report saved.json", "bpfsamp report saved.pb.gz -o flame.html",
                   "bpfsamp report new.json --base old.json"},
      .run = [options] { return report(*options); }};
  for (Option& option : options->output.describe()) command.options.push_back(std::move(option));
  return command;
}

}  // namespace bpfsamp::cli

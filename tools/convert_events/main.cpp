// Writes the tables of events/ from the JSON of a kernel tree. See events/README.md.

#include <fcntl.h>

#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/log.h"
#include "events/perf_json/convert.h"
#include "events/perf_json/mapfile.h"

namespace bpfsamp::events {
namespace {

constexpr Arch kArchitectures[] = {Arch::kX86, Arch::kArm64, Arch::kPowerPc};

using Files = std::map<std::string, std::string>;

Status convert_architecture(const std::string& tree, Arch arch, Descriptions descriptions,
                            Files& files) {
  const std::string folder = TRY(find_perf_folder(tree, arch));
  const std::string path = folder + "/mapfile.csv";
  for (const MapfileRow& row : TRY(parse_mapfile(TRY(read_file(path)), path))) {
    files[arch_folder(arch) + "/mapfile.csv"] +=
        fmt::format("{},{},{}\n", row.pattern, row.version, row.table);
    std::string& table = files[fmt::format("{}/{}.tsv", arch_folder(arch), row.table)];
    if (table.empty()) table = TRY(convert_perf_table(folder, row.table, descriptions));
  }
  return {};
}

Status write_table_file(const std::filesystem::path& path, const std::string& content) {
  std::error_code ignored;  // The open reports it.
  std::filesystem::create_directories(path.parent_path(), ignored);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file.valid()) return system_failure("cannot create " + path.string());
  return write_all(file.get(), content, path.string());
}

Status convert_tree(std::vector<std::string> arguments) {
  const auto descriptions =
      std::erase(arguments, "--descriptions") > 0 ? Descriptions::kKeep : Descriptions::kDrop;
  if (arguments.size() != 2) return mistake("usage: convert_events [--descriptions] TREE OUTPUT");
  Files files;
  for (const Arch arch : kArchitectures) {
    TRY(convert_architecture(arguments[0], arch, descriptions, files));
  }
  // Only now, so that a broken tree leaves the earlier tables alone.
  const std::filesystem::path output = arguments[1];
  for (const Arch arch : kArchitectures) {
    std::error_code ignored;
    std::vector<std::filesystem::path> stale;
    for (const auto& file :
         std::filesystem::recursive_directory_iterator(output / arch_folder(arch), ignored)) {
      if (file.path().extension() == ".tsv") stale.push_back(file.path());
    }
    for (const auto& path : stale) std::filesystem::remove(path, ignored);
  }
  for (const auto& [name, content] : files) TRY(write_table_file(output / name, content));
  return {};
}

}  // namespace
}  // namespace bpfsamp::events

int main(int argc, char** argv) {
  const bpfsamp::Status status = bpfsamp::events::convert_tree({argv + 1, argv + argc});
  if (status) return 0;
  bpfsamp::log::error(status.error());
  return static_cast<int>(status.error().kind);
}

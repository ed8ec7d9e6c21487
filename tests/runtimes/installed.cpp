#include "runtimes/installed.h"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace bpfsamp::test {

std::string runtimes_folder() {
  const char* folder = std::getenv("BPFSAMP_RUNTIMES");
  return folder != nullptr ? folder : "";
}

std::vector<Installed> installed_runtimes() {
  std::vector<Installed> all{{"python", Language::kPython, "/usr/bin/python3"},
                             {"java", Language::kJava, "/usr/bin/java"},
                             {"node", Language::kJavaScript, "/usr/bin/node"}};
  if (runtimes_folder().empty()) return all;
  for (const auto& entry : std::filesystem::directory_iterator(runtimes_folder())) {
    std::string name = entry.path().filename();
    std::ranges::replace_if(name, [](char each) { return std::isalnum(each) == 0; }, '_');
    const std::string bin = entry.path() / "bin/";
    if (name.starts_with("python")) all.push_back({name, Language::kPython, bin + "python3"});
    if (name.starts_with("openjdk")) all.push_back({name, Language::kJava, bin + "java"});
    if (name.starts_with("nodejs")) all.push_back({name, Language::kJavaScript, bin + "node"});
  }
  return all;
}

std::vector<Installed> installed_runtimes(Language language) {
  std::vector<Installed> all = installed_runtimes();
  std::erase_if(all, [=](const Installed& each) { return each.language != language; });
  return all;
}

std::vector<ScriptStack> script_stacks(const std::string& json) {
  std::ignore = parse_report(json);
  const nlohmann::json result = nlohmann::json::parse(json);
  std::vector<ScriptStack> stacks;
  for (const nlohmann::json& row : result.at("events").at(0).at("rows")) {
    const auto names = row.at("key").at("stack").get<std::vector<std::string>>();
    for (const nlohmann::json& part : row.value("parts", nlohmann::json::array({row}))) {
      ScriptStack& stack = stacks.emplace_back(
          ScriptStack{{}, fmt::format("{}", fmt::join(names, ";")), part.at("samples")});
      for (size_t i = 0; i < names.size(); ++i) {
        const nlohmann::json& place =
            result.at("locations").at(part.at("locations").at(i).get<size_t>());
        if (place.contains("runtime"))
          stack.frames.push_back({names[i], place.value("source", ""), place.value("line", 0U),
                                  place.value("start_line", 0U)});
      }
    }
  }
  return stacks;
}

uint64_t samples_with(const std::vector<ScriptStack>& stacks, const std::string& glob) {
  uint64_t samples = 0;
  for (const ScriptStack& stack : stacks)
    samples += glob_matches(glob, stack.text) ? stack.samples : 0;
  return samples;
}

void InRuntime::SetUp() {
  SKIP_UNLESS_SAMPLING();
  if (access(GetParam().program.c_str(), X_OK) != 0) GTEST_SKIP() << "needs " << GetParam().program;
#ifndef __x86_64__
  if (language() != Language::kPython) GTEST_SKIP() << "needs x86-64";
#endif
}

std::string InRuntime::by_language(const std::string& python, const std::string& java,
                                   const std::string& javascript) {
  return language() == Language::kPython ? python
         : language() == Language::kJava ? java
                                         : javascript;
}

Arguments InRuntime::command_of(const std::string& source, const Arguments& options) const {
  const std::string path = folder.write(by_language("main.py", "Main.java", "main.js"), source);
  Arguments command{GetParam().program};
  command.insert(command.end(), options.begin(), options.end());
  if (language() != Language::kJava) {
    command.push_back(path);
    return command;
  }
  const Outcome compiled =
      run({GetParam().program + 'c', "-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", path});
  if (compiled.status != 0) throw std::runtime_error(compiled.err);
  command.insert(command.end(), {"-cp", folder.path(), "Main"});
  return command;
}

std::string InRuntime::sample_json(Arguments options, const Arguments& command) {
  options.insert(options.begin(), {"run", "--format", "json"});
  if (!command.empty()) options.emplace_back("--");
  options.insert(options.end(), command.begin(), command.end());
  const Outcome outcome = run_bpfsamp(options);
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return outcome.out;
}

INSTANTIATE_TEST_SUITE_P(Installed, InRuntime, testing::ValuesIn(installed_runtimes()),
                         testing::PrintToStringParamName());

}  // namespace bpfsamp::test

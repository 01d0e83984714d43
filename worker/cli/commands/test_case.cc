#include "worker/cli/commands/test_case.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "common/api/reader.h"
#include "common/base/text.h"
#include "worker/cli/commands/line_reader.h"

namespace millrace::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifestFile = "app.yaml";
constexpr const char* kInputFile = "input.jsonl";
constexpr const char* kSettingsFile = "test.yaml";
constexpr const char* kAnswersFile = "answers.jsonl";

// With either file, so that a case whose other one is misnamed fails, and is not passed over.
bool is_case(const fs::path& folder) { return fs::exists(folder / kInputFile) || fs::exists(folder / kExpectedFile); }

// Empty if there is none, as for a program with its own topology.
std::string nearest_manifest(const fs::path& folder) {
  for (fs::path at = folder;; at = (at / "..").lexically_normal()) {
    if (fs::exists(at / kManifestFile)) return (at / kManifestFile).lexically_normal();
    if (fs::equivalent(at, at / "..")) return "";
  }
}

std::string text_of(const fs::path& file) {
  LineReader lines(file, [] {});
  std::string text;
  // The parser refuses what is over its limit.
  for (auto line = lines.next(); line && text.size() <= spec::kMaxManifestBytes; line = lines.next()) {
    text.append(*line) += '\n';
  }
  return text;
}

void read_settings(const fs::path& folder, TestCase& test) {
  const fs::path file = folder / kSettingsFile;
  spec::Problems problems;
  const std::vector<spec::Node> documents = spec::parse_yaml(text_of(file), problems);
  for (spec::Problem& problem : problems) problem.file = file;
  spec::Reader reader(file, problems);
  const spec::Node& map = reader.object(documents.empty() ? nullptr : documents.data(),
                                        {"app", "inputFormat", "topic", "drain", "failsWith", "params"});
  if (const auto app = reader.text(map.find("app"))) test.run.manifest = (folder / *app).lexically_normal();
  test.run.input_format = reader.choice<InputFormat>(map.find("inputFormat"), {"records", "values", "kcat"});
  test.run.topic = reader.topic(map.find("topic")).value_or("");
  test.run.drain = reader.boolean(map.find("drain")).value_or(false);
  test.fails_with = reader.text(map.find("failsWith")).value_or("");
  for (const spec::Node& param : reader.entries(map.find("params"))) {
    const bool is_scalar = param.kind == spec::Node::Kind::kScalar;
    test.run.params.values.push_back(param.name + "=" + (is_scalar ? param.text : spec::to_json(param)));
  }
  if (!problems.empty()) throw InvalidManifest(problems);
}

}  // namespace

std::vector<fs::path> find_cases(const fs::path& folder) {
  const std::string name = spec::printable(folder.string());
  if (!fs::is_directory(folder)) throw UsageError(name + " is not a folder; give one that holds test cases");
  std::vector<fs::path> cases;
  if (is_case(folder)) cases.push_back(folder);
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory() && is_case(entry->path())) {
      cases.push_back(entry->path());
    }
  }
  if (cases.empty()) {
    throw UsageError(fmt::format("{} holds no test; a test is a folder with {} and {}, and {} there or above it", name,
                                 kInputFile, kExpectedFile, kManifestFile));
  }
  std::ranges::sort(cases);
  return cases;
}

TestCase read_case(const fs::path& folder) {
  TestCase test{.run = {.manifest = nearest_manifest(folder), .input = folder / kInputFile}};
  if (fs::exists(folder / kAnswersFile)) test.run.answers = folder / kAnswersFile;
  // It would pass whatever the app does.
  if (fs::is_regular_file(test.run.input) && fs::is_empty(test.run.input)) {
    throw UsageError(test.run.input + " is empty; a test needs at least one record");
  }
  if (fs::exists(folder / kSettingsFile)) read_settings(folder, test);
  return test;
}

}  // namespace millrace::cli

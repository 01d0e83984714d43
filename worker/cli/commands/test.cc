#include "worker/cli/commands/test.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "worker/cli/commands/line_diff.h"
#include "worker/cli/commands/line_reader.h"
#include "worker/cli/commands/run.h"
#include "worker/cli/commands/test_case.h"
#include "worker/value/value.h"

namespace millrace::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxOutputBytes = std::size_t{256} << 20U;

struct Outcome {
  std::string name;
  std::string difference;  // Both are lines, and empty for a case that has passed.
  std::string error;
  std::string warnings;
  bool updated = false;
  Millis duration_ms = 0;

  [[nodiscard]] bool passed() const { return difference.empty() && error.empty(); }
};

// Lines that are kept in memory.
class KeptLines {
 public:
  void add(std::size_t number, std::string_view text) {
    bytes_ += text.size();
    if (bytes_ > kMaxOutputBytes) throw std::runtime_error("a test may have 256 MiB of output; use less input");
    lines.emplace_back(number, std::string(text));
  }

  std::vector<JsonLine> lines;

 private:
  std::size_t bytes_ = 0;
};

std::vector<JsonLine> read_expected(const fs::path& file) {
  if (!fs::exists(file)) throw std::runtime_error(file.string() + " is missing; write it with --update");
  LineReader reader(file, [] {});
  KeptLines kept;
  try {
    for (std::size_t number = 1; const std::optional<std::string_view> line = reader.next(); ++number) {
      if (line->find_first_not_of(" \t") != std::string_view::npos && *line != "\xEF\xBB\xBF") kept.add(number, *line);
    }
  } catch (const expr::ValueError& error) {
    throw std::runtime_error(
        fmt::format("{}: {}; write one record a line, in UTF-8, or use --update", reader.position(), error.what()));
  }
  return std::move(kept.lines);
}

std::vector<JsonLine> output_of(const TestCase& test, const Program& program, std::string& warnings) {
  if (test.run.manifest.empty() && !program.build) {
    throw UsageError("there is no app.yaml in its folder or above it; add one, or name it as `app` in test.yaml");
  }
  KeptLines kept;
  const RunOutput output{
      .record = [&](std::string_view line) { kept.add(kept.lines.size() + 1, line.substr(0, line.size() - 1)); },
      .warning = [&](std::string_view text) { warnings += "warning: " + spec::printable(text) + "\n"; },
      .flush = [] {}};
  try {
    run_records(test.run, program, output);
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    if (test.fails_with.empty() || std::string_view(error.what()).find(test.fails_with) == std::string::npos) throw;
    return std::move(kept.lines);
  }
  if (test.fails_with.empty()) return std::move(kept.lines);
  throw std::runtime_error("the run did not fail, though test.yaml has failsWith: " + spec::excerpt(test.fails_with));
}

void write_file(const fs::path& file, std::string_view text) {
  if (!(std::ofstream(file, std::ios::binary) << text << std::flush)) {
    throw std::runtime_error(file.string() + " cannot be written; check its folder, and your rights there");
  }
}

// A file that says the same in other words is left as its author wrote it.
bool update_expected(const fs::path& file, const std::vector<JsonLine>& got) {
  try {
    if (std::ranges::equal(read_expected(file), got, {}, &JsonLine::canonical, &JsonLine::canonical)) return false;
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a missing or damaged file is written anew.
  }
  std::string text;
  for (const JsonLine& line : got) text += line.text + "\n";
  write_file(file, text);
  return true;
}

Outcome run_case(const fs::path& folder, bool update, const Program& program) {
  Outcome outcome{.name = spec::printable((folder / "").lexically_normal().parent_path().string())};
  const Millis started = steady_clock_ms();
  try {
    const std::vector<JsonLine> got = output_of(read_case(folder), program, outcome.warnings);
    if (update) {
      outcome.updated = update_expected(folder / kExpectedFile, got);
    } else {
      outcome.difference = describe_difference(read_expected(folder / kExpectedFile), got);
    }
  } catch (const InvalidManifest& error) {
    outcome.error = std::string(error.what()) + "\n";
  } catch (const std::exception& error) {
    outcome.error = spec::printable(error.what()) + "\n";
  }
  outcome.duration_ms = steady_clock_ms() - started;
  return outcome;
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const char letter : lines) {
    if (text.empty() || text.back() == '\n') text += "    ";
    text += letter;
  }
  return text;
}

// `text` is printable, but for its line breaks.
std::string xml_text(std::string_view text) {
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // XML has no way to write these two.
    if (text.substr(i, 3) == "\uFFFE" || text.substr(i, 3) == "\uFFFF") {
      escaped += "\uFFFD";
      i += 2;
    } else if (std::string_view("<>&\"").find(text[i]) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(text[i]));
    } else {
      escaped += text[i];
    }
  }
  return escaped;
}

std::string junit_report(const std::vector<Outcome>& outcomes) {
  const auto seconds = [](Millis duration) { return static_cast<double>(duration) / 1000; };
  std::string cases;
  int failures = 0;
  int errors = 0;
  Millis total_ms = 0;
  for (const Outcome& outcome : outcomes) {
    const auto add = [&](std::string_view element, const std::string& lines) {
      if (lines.empty()) return 0;
      cases += fmt::format("      <{0} message=\"{1}\">{2}</{0}>\n", element,
                           xml_text(lines.substr(0, lines.find('\n'))), xml_text(lines));
      return 1;
    };
    cases += fmt::format("    <testcase classname=\"millrace\" name=\"{}\" time=\"{:.3f}\">\n", xml_text(outcome.name),
                         seconds(outcome.duration_ms));
    failures += add("failure", outcome.difference);
    errors += add("error", outcome.error);
    if (!outcome.warnings.empty()) cases += "      <system-err>" + xml_text(outcome.warnings) + "</system-err>\n";
    cases += "    </testcase>\n";
    total_ms += outcome.duration_ms;
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"millrace\" tests=\"{}\" failures=\"{}\" errors=\"{}\" time=\"{:.3f}\">\n{}  </testsuite>\n"
      "</testsuites>\n",
      outcomes.size(), failures, errors, seconds(total_ms), cases);
}

}  // namespace

void test(const TestFlags& flags, const Program& program) {
  std::vector<fs::path> cases;
  for (const std::string& folder : flags.folders) std::ranges::move(find_cases(folder), std::back_inserter(cases));
  std::vector<Outcome> outcomes;
  for (const fs::path& folder : cases) {
    const Outcome& outcome = outcomes.emplace_back(run_case(folder, flags.update, program));
    const char* const verdict = outcome.updated ? "updated" : "ok";
    print(fmt::format("{:<7} {}\n", outcome.passed() ? verdict : "FAILED", outcome.name));
    // A passing case's drops are part of what it expects, and would only hide the failures.
    if (!outcome.passed() || outcome.updated) print(indented(outcome.difference + outcome.error + outcome.warnings));
    flush_output();
  }
  if (!flags.junit.empty()) write_file(flags.junit, junit_report(outcomes));
  const auto passed = std::ranges::count_if(outcomes, &Outcome::passed);
  print(fmt::format("{} passed, {} failed\n", passed, std::ssize(outcomes) - passed));
  if (passed == std::ssize(outcomes)) return;
  const bool differs = std::ranges::any_of(outcomes, [](const Outcome& each) { return !each.difference.empty(); });
  throw std::runtime_error(differs ? "the output differs from expected.jsonl; if it is right, record it with --update"
                                   : "a test could not be run to its end");
}

}  // namespace millrace::cli

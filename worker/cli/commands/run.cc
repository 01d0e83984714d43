#include "worker/cli/commands/run.h"

#include <fmt/format.h>

#include "worker/cli/commands/canned_answers.h"
#include "worker/cli/commands/input_lines.h"
#include "worker/cli/commands/json_lines.h"
#include "worker/cli/commands/params.h"
#include "worker/expr/expression.h"

namespace millrace::cli {
namespace {

topology::DriverOptions driver_options(const RunFlags& flags) {
  topology::DriverOptions options{.wall_clock = wall_clock_ms(), .answer_call = read_canned_answers(flags.answers)};
  if (flags.commit_seed) options.random_commits = {.seed = *flags.commit_seed, .restarts = flags.restarts};
  return options;
}

void pipe_all(InputLines& lines, RecordParser& parser, topology::Driver& driver) {
  try {
    while (const std::optional<std::string_view> line = lines.next()) {
      if (const std::optional<topology::DriverInput> record = parser.parse(*line)) driver.pipe(*record);
    }
  } catch (const std::exception& error) {
    throw std::runtime_error(lines.position() + ": " + error.what());
  }
}

void warn_of_drops(const topology::Driver& driver, const RunOutput& output) {
  driver.for_each_drop_count([&](const topology::DropCount& count) {
    if (count.records == 0) return;
    output.warning(fmt::format("flow {} dropped {} record{}: {}", count.flow, count.records,
                               count.records == 1 ? "" : "s", count.reason));
  });
}

}  // namespace

void run(const RunFlags& flags, const Program& program) { run_records(flags, program, {print, warn, flush_output}); }

void run_records(const RunFlags& flags, const Program& program, const RunOutput& output) {
  if (flags.manifest == "-" && flags.input == "-")
    throw UsageError("the manifest and --input cannot both be standard input");
  const LoadedApp loaded = load_runnable_app(flags.manifest, program, flags.params);
  require_secret_params(loaded.app);

  RecordParser parser(loaded.graph->source_topics(), flags.input_format, flags.topic);
  InputLines lines(flags.input, parser, output.flush);
  expr::FieldNotes notes;
  const expr::FieldWatcher watcher(&notes);
  const auto warn_of_fields = [&] {
    for (const auto& [field, warning] : notes.warnings()) output.warning(warning);
  };
  std::string line;
  topology::Driver driver(loaded.graph, driver_options(flags), [&](const topology::DriverOutput& record) {
    line.clear();
    append_record(line, record);
    output.record(line);
  });
  try {
    pipe_all(lines, parser, driver);
    flags.drain ? driver.drain() : driver.finish();
  } catch (const std::exception&) {
    warn_of_fields();  // A misspelt field is the likeliest cause.
    throw;
  }
  output.flush();
  warn_of_fields();
  for (const std::string& field : parser.ignored_fields())
    output.warning("the input's field " + field + " is passed over");
  warn_of_drops(driver, output);
}

}  // namespace millrace::cli

#include "worker/cli/commands/skip.h"

#include <fmt/format.h>

#include <optional>
#include <string_view>

#include "common/api/reader.h"
#include "worker/admin/skip.h"
#include "worker/cli/commands/connection.h"
#include "worker/plan/graph.h"
#include "worker/runtime/config/errors.h"
#include "worker/value/text.h"

namespace millrace::cli {
namespace {

template <typename Int>
Int number_flag(std::string_view flag, const std::string& text) {
  const std::optional<Int> number = expr::parse_number<Int>(text);
  if (!number || *number < 0) refuse_flag(flag, text, "is not a whole number of 0 or more");
  return *number;
}

}  // namespace

NamedRecord named_record(const RecordFlags& flags) {
  if (const auto fault = spec::name_fault(flags.topic, spec::kMaxTopicLength)) {
    refuse_flag("TOPIC", flags.topic, *fault + "; give the name that the failure's message has");
  }
  return {flags.topic, number_flag<int>("PARTITION", flags.partition),
          number_flag<std::int64_t>("OFFSET", flags.offset)};
}

void skip(const SkipFlags& flags, const Program& program) {
  const NamedRecord record = named_record(flags.record);
  const LoadedApp loaded = load_runnable_app(flags.manifest, program);
  runtime::WorkerOptions options = connection_options(flags.connection, loaded.app);
  options.name = "skip";
  const std::string place =
      fmt::format("topic {} partition {} offset {}", record.topic, record.partition, record.offset);
  try {
    const runtime::SkipOutcome outcome =
        runtime::skip_record(loaded.graph->layout(), options, {record.topic, record.partition}, record.offset);
    if (outcome == runtime::SkipOutcome::kAskedBefore) {
      return print_line(fmt::format("{} was already told to skip {}; nothing changed", options.application_id, place));
    }
    print_line(
        fmt::format("{} will skip {}{}", options.application_id, place,
                    outcome == runtime::SkipOutcome::kWhereFails ? ", at each later step that fails on it" : ""));
  } catch (const runtime::Interruption& error) {
    throw Failure(error.problem().reason, error.what());
  }
}

}  // namespace millrace::cli

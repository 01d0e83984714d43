#include <algorithm>
#include <stdexcept>

#include "common/api/topic_pattern.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "worker/frontend/manifest/formats.h"
#include "worker/frontend/manifest/step.h"
#include "worker/frontend/manifest/windows.h"

namespace millrace::topology::manifest {
namespace {

using serde::connect::Envelope;
using spec::Node;

std::optional<expr::TimePattern> read_time_pattern(spec::Reader& reader, const Node* node) {
  const std::optional<std::string> pattern = reader.text(node);
  if (!pattern) return std::nullopt;
  try {
    return expr::TimePattern(*pattern);
  } catch (const expr::ValueError& error) {
    const std::string message = error.what();
    const std::size_t remedy = message.rfind("; ");
    reader.report(*node, message.substr(0, remedy), message.substr(remedy + 2));
    return std::nullopt;
  }
}

// In UTC, unless it has a zone.
std::optional<Millis> time_in(const std::string& text) {
  const expr::TimeZone utc;
  const std::optional<expr::DateTime> parsed = expr::parse_date_time(text, &utc);
  const std::optional<expr::Timestamp> time = parsed ? parsed->instant(&utc) : std::nullopt;
  return time ? std::optional((time->seconds * 1000) + (time->nanos / 1'000'000)) : std::nullopt;
}

void read_start(spec::Reader& reader, const Node* node, Source& source) {
  const std::string text = reader.text(node).value_or("earliest");
  source.start_latest = text == "latest";
  if (text == "earliest" || source.start_latest) return;
  if (const std::optional<Millis> duration = spec::parse_duration(text)) {
    source.start_time = {.ms = *duration, .before_first_start = true};
  } else if (const std::optional<Millis> time = time_in(text); time >= 0) {
    source.start_time = {.ms = *time};
  } else {
    reader.report(*node, spec::excerpt(text) + " is no place to start from",
                  "write earliest, latest, a time such as 2026-03-01T00:00:00Z, or a duration such as 24h");
  }
}

void warn_of_pattern(const Step& step, const Node& node, const api::TopicPattern& pattern) {
  if (node.text.find("-*") != std::string::npos || node.text.find("_*") != std::string::npos) {
    step.compilation().warn(node, "is a regular expression, in which * repeats the character before it",
                            "for any text, write .*");
  }
  const std::string& id = step.compilation().app.application_id;
  const std::string own = id + "-" + step.at().flow;
  if (pattern.matches(id + "-control") || pattern.matches(own + "-changelog") ||
      pattern.matches(own + "-repartition")) {
    step.compilation().warn(node, "also matches names of the app's internal topics, which are never read",
                            "narrow the pattern, or choose an applicationId that it does not match");
  }
}

std::string read_pattern(const Step& step, const Node& node) {
  step.forbid({"topic"}, "cannot stand beside `topicPattern`");
  const std::optional<std::string> expression = step.reader().text(&node);
  if (!expression) return "";
  std::string name = api::TopicPattern::name_of(*expression);
  try {
    warn_of_pattern(step, node, api::TopicPattern(name));
  } catch (const std::invalid_argument& error) {
    step.reader().report(node, "is no regular expression: " + spec::printable(error.what()),
                         "write one in RE2's syntax, such as orders-.*");
  }
  return name;
}

std::optional<Millis> read_not_before(spec::Reader& reader, const Node* node) {
  const std::optional<std::string> text = reader.text(node);
  if (!text) return std::nullopt;
  if (const std::optional<Millis> time = time_in(*text)) return time;
  reader.report(*node, spec::excerpt(*text) + " is not a time", "write one like 2020-01-01 or 2020-01-01T12:00:00Z");
  return std::nullopt;
}

serde::EventTimeRules read_time_rules(const Step& step) {
  spec::Reader& reader = step.reader();
  serde::EventTimeRules rules;
  rules.unit =
      reader.choice<serde::TimeUnit>(step.field("timestampUnit"), {"seconds", "millis", "micros", "nanos", "days"})
          .value_or(rules.unit);
  rules.max_future = reader.duration(step.field("maxFuture")).value_or(rules.max_future);
  if (const std::optional<std::string> zone = read_time_zone(step)) rules.zone = expr::TimeZone::named(*zone);
  rules.pattern = read_time_pattern(reader, step.field("timestampFormat"));
  if (rules.pattern) step.forbid({"timestampUnit"}, "is for counts, and `timestampFormat` is for text");
  rules.not_before = read_not_before(reader, step.field("notBefore"));
  if (step.field("timestamp") == nullptr && step.ready()) {
    step.forbid({"timestampUnit", "timeZone", "timestampFormat", "notBefore"},
                "applies only to a `timestamp` expression, and there is none");
  }
  return rules;
}

Source read_source(const Step& step, bool has_store) {
  spec::Reader& reader = step.reader();
  spec::Words known =
      with_format_fields({"topic", "envelope", "timestamp", "timestampUnit", "timestampFormat", "timeZone", "notBefore",
                          "maxFuture", "startFrom", "repartition", "topicPattern"});
  if (has_store) known.emplace_back("store");
  step.fields(known);
  Source source;
  const Node* pattern = step.field("topicPattern");
  if (spec::is_set(pattern)) source.topic_pattern = read_pattern(step, *pattern);
  for (const Node& item : one_or_list(reader, spec::is_set(pattern) ? nullptr : step.required("topic", "orders"))) {
    const std::optional<std::string> topic = reader.topic(&item);
    if (!topic) continue;
    if (std::find(source.topics.begin(), source.topics.end(), *topic) != source.topics.end()) {
      reader.report(item, spec::excerpt(*topic) + " is listed twice", "remove one");
    }
    source.topics.push_back(*topic);
  }
  source.envelope = reader.choice<Envelope>(step.field("envelope"), {"debezium", "connect"});
  const TopicUse use{.fields = step.argument(),
                     .topic = source.topics.empty() ? "" : source.topics.front(),
                     .has_envelope = source.envelope.has_value(),
                     .keys_like_values = source.envelope == Envelope::kDebezium};
  if (use.keys_like_values) source.key_format = serde::json_format();
  source.key_format = topic_format(step.compilation(), use, "key", source.key_format);
  source.value_format = topic_format(step.compilation(), use, "value", source.value_format);
  if (source.envelope && source.value_format != serde::json_format() && !source.value_format->traits().needs_registry &&
      step.ready()) {
    step.forbid({"envelope"}, "needs values that have fields, as json, avro, protobuf and jsonSchema give");
  }
  source.timestamp = step.function(step.field("timestamp"));
  source.time_rules = read_time_rules(step);
  read_start(reader, step.field("startFrom"), source);
  source.repartition = reader.boolean(step.field("repartition"));
  return source;
}

StoreOptions read_store(const Step& step, const Source& source) {
  StoreOptions store = step.store();
  if (!store.value_format && (source.envelope || !source.value_format->traits().storable))
    store.value_format = serde::exact_format();
  return store;
}

Flow stream(const Step& step) {
  step.forbid({"store"}, "a stream has no store, unlike `table` and `globalTable`");
  Source source = read_source(step, false);
  if (!step.ready()) return Broken{};
  return step.compilation().builder.stream(step.at(), std::move(source));
}

Flow table(const Step& step) {
  Source source = read_source(step, true);
  const StoreOptions store = read_store(step, source);
  if (!step.ready()) return Broken{};
  return step.compilation().builder.table(step.at(), std::move(source), store);
}

Flow global_table(const Step& step) {
  Source source = read_source(step, true);
  const StoreOptions store = read_store(step, source);
  step.forbid({"topicPattern"}, "a global table reads one topic, by name");
  if (source.start_latest || source.start_time)
    step.forbid({"startFrom"}, "a global table is always read from its start");
  step.forbid({"repartition"}, "every worker holds all of a global table, wherever its keys lie");
  if (!step.ready()) return Broken{};
  return step.compilation().builder.global_table(step.at(), std::move(source), store);
}

Flow from(const Step& step) {
  if (!spec::is_set(&step.argument())) step.reader().report(step.argument(), "is empty", "write the name of a flow");
  return step.compilation().resolve(&step.argument());
}

}  // namespace

std::vector<StepKind> source_kinds() {
  return {{"stream", stream}, {"table", table}, {"globalTable", global_table}, {"from", from}};
}

}  // namespace millrace::topology::manifest

#include "worker/frontend/manifest/step.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/base/text.h"
#include "worker/frontend/manifest/formats.h"

namespace millrace::topology::manifest {
namespace {

using spec::Node;

// kubectl reads YAML 1.1, in which these are booleans, also as the keys of a map.
bool is_boolean_to_kubectl(std::string_view word) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"y", "Y", "yes", "Yes", "YES", "n", "N", "no", "No", "NO", "on", "On", "ON", "off", "Off", "OFF"});
  return std::find(kWords.begin(), kWords.end(), word) != kWords.end();
}

std::string remedy_for_input(const Flow& input, std::string_view kind) {
  if (std::holds_alternative<Table>(input)) return "put `toStream: {}` before it";
  if (std::holds_alternative<Stream>(input)) return "put an aggregation or `toTable: {}` before it";
  if (std::holds_alternative<GlobalTableHandle>(input)) return "a global table takes no steps: join a stream with it";
  if (!std::holds_alternative<Grouped>(input)) return "put it in the steps of a branch, or in a flow `from` one";
  return kind == "groupBy" || kind == "groupByKey" ? "group once, before the window"
                                                   : "put count, reduce or aggregate before it";
}

CelList cel_at(const Node& node, const RecordExpression& compiled) { return {Cel{node.name, compiled.expression()}}; }

}  // namespace

std::string_view noun_of(const Flow& flow) {
  constexpr std::array<std::string_view, std::variant_size_v<Flow>> kNouns = {
      "nothing", "a flow", "a stream", "a table", "grouped records", "a global table", "a flow that has branched"};
  return kNouns.at(flow.index());
}

std::span<const Node> one_or_list(spec::Reader& reader, const Node* node) {
  if (node == nullptr) return {};
  if (node->kind == Node::Kind::kScalar) return {node, 1};
  const std::span<const Node> items = reader.list(node);
  if (items.empty()) reader.report(*node, "is empty", "write a name, or a list of names");
  for (const Node& item : items) {
    if (!spec::is_set(&item)) reader.report(item, "is empty", "write a name");
  }
  return items;
}

void Compilation::warn(const Node& at, std::string message, std::string remedy) {
  if (result.warnings.size() >= spec::kMaxProblems) return;
  result.warnings.push_back(reader.problem(at, std::move(message), std::move(remedy)));
}

Step::Step(Compilation& compilation, const Node& argument, Origin at, Flow input)
    : compilation_(compilation),
      argument_(argument),
      at_(std::move(at)),
      input_(std::move(input)),
      reported_before_(compilation.reader.reported()) {}

const Node* Step::field(std::string_view name) const { return argument_.find(name); }

const Node* Step::required(std::string_view name, std::string_view example) const {
  return reader().required(argument_, name, example);
}

const Node* Step::required_expression(std::string_view name, std::string_view example) const {
  return field(name) != nullptr ? field(name) : required(name, example);
}

void Step::forbid(const spec::Words& names, const std::string& reason) const {
  for (const std::string_view name : names) {
    if (spec::is_set(field(name))) reader().report(*field(name), reason, "remove it");
  }
}

Broken Step::refuse_input() const {
  if (ready() && !std::holds_alternative<Broken>(input_)) {
    reader().report(argument_, fmt::format("does not apply to {}", noun_of(input_)),
                    remedy_for_input(input_, at_.kind));
  }
  return {};
}

Flow Step::on_stream(steps::Any step) const {
  if (const auto* stream = ready_as<Stream>()) return stream->then(at_, std::move(step));
  return refuse_input();
}

std::optional<Windows> Step::windows() const {
  if (const auto* stream = std::get_if<Stream>(&input_)) return stream->windows();
  if (const auto* table = std::get_if<Table>(&input_)) return table->windows();
  if (const auto* grouped = std::get_if<Grouped>(&input_)) return grouped->windows();
  return std::nullopt;
}

std::optional<RecordExpression> Step::expression(const Node* node, Operands operands) const {
  const bool may_be_windowed = std::holds_alternative<Broken>(input_) || windows().has_value();
  std::optional<RecordExpression> compiled =
      RecordExpression::read(reader(), node, operands, may_be_windowed, *compilation_.params);
  if (compiled && !spec::to_json(*node).starts_with('"')) {
    compilation_.warn(*node, "Kubernetes takes an expression only as a string",
                      "quote it: " + spec::excerpt(node->text));
  }
  const auto* grouped = std::get_if<Grouped>(&input_);
  const bool on_rows = std::holds_alternative<Table>(input_) || (grouped != nullptr && grouped->of_table());
  if (compiled && on_rows && at_.kind != "peek" && at_.kind != "to" && compiled->expression().reads("now()")) {
    reader().report(*node, "a table's row may be computed again, and now() would then give another result",
                    "use it on a stream: before `toTable`, or after `toStream`");
  }
  return compiled;
}

Function Step::function(const Node* node, Operands operands) const {
  std::optional<RecordExpression> compiled = expression(node, operands);
  if (!compiled) return {};
  return {cel_at(*node, *compiled),
          [code = *compiled](const Record& record) { return code.evaluate(record, &record.value); }};
}

Predicate Step::predicate(const Node* node) const {
  std::optional<RecordExpression> compiled = expression(node, Operands::kValue);
  if (!compiled) return {};
  return {cel_at(*node, *compiled), [code = *compiled](const Record& record) { return code.test(record); }};
}

Folder Step::folder(const Node* node, Operands operands) const {
  std::optional<RecordExpression> compiled = expression(node, operands);
  if (!compiled) return {};
  return {cel_at(*node, *compiled), [code = *compiled](const Record& record, const Value& acc) {
            return code.evaluate(record, &record.value, &acc);
          }};
}

Joiner Step::joiner(const Node* node) const {
  std::optional<RecordExpression> compiled = expression(node, Operands::kLeftAndRight);
  if (!compiled) return {};
  return {cel_at(*node, *compiled), [code = *compiled](const Record& record, const Value& left, const Value& right) {
            return code.evaluate(record, &left, &right);
          }};
}

ItemFunction Step::item_function(const Node* node) const {
  std::optional<RecordExpression> compiled = expression(node, Operands::kValueAndItem);
  if (!compiled) return {};
  return {cel_at(*node, *compiled), [code = *compiled](const Record& record, const Value& item) {
            return code.evaluate(record, &record.value, &item);
          }};
}

std::span<const Node> Step::value_fields(const Node& map, std::string_view example) const {
  const std::span<const Node> entries = reader().entries(&map);
  if (entries.empty()) reader().report(map, "names no field", fmt::format("write, for example, {}", example));
  for (const Node& entry : entries) {
    if (entry.name_quoted || !is_boolean_to_kubectl(entry.name)) continue;
    compilation_.warn(entry, "kubectl would rename this field to true or false",
                      "quote it: " + spec::excerpt(entry.name));
  }
  return entries;
}

StoreOptions Step::store() const {
  const Node* node = field("store");
  if (node == nullptr || node->kind == Node::Kind::kScalar)
    return {.name = reader().name(node, kMaxNameLength).value_or("")};
  const Node& map =
      reader().object(node, {"name", "key", "value", "engine", "changelog", "renamedFrom", "ttl", "history"});
  return {
      .name = reader().name(map.find("name"), kMaxNameLength).value_or(""),
      .key_format = store_format(reader(), map.find("key")),
      .value_format = store_format(reader(), map.find("value")),
      .engine = reader()
                    .choice<state::StoreEngine>(map.find("engine"), {"rocksdb", "memory"})
                    .value_or(state::StoreEngine::kRocksDb),
      .logged = reader().boolean(map.find("changelog")).value_or(true),
      .renamed_from = reader().name(map.find("renamedFrom"), spec::kMaxTopicLength).value_or(""),
      .lifetime = {.ttl = reader().duration(map.find("ttl"), 1), .history = reader().duration(map.find("history"))}};
}

Sink Step::sink(const Node& node) const {
  const Node& map = reader().object(&node, with_format_fields({"topic", "topicFrom", "topicPrefix"}));
  Sink sink;
  const Node* prefix = map.find("topicPrefix");
  if (const Node* name = map.find("topicFrom")) {
    if (spec::is_set(map.find("topic"))) {
      reader().report(*name, "cannot stand beside `topic`", "write a fixed start of the name as `topicPrefix`");
    }
    sink.route = {.prefix = reader().text(prefix).value_or(""), .name = function(name)};
  } else {
    if (spec::is_set(prefix)) reader().report(*prefix, "needs `topicFrom`", "add that, or write `topic` in its place");
    sink.topic = reader().topic(reader().required(map, "topic", "results")).value_or("");
  }
  const TopicUse use{.fields = map, .topic = sink.route ? sink.route->prefix : sink.topic, .writes = true};
  FormatForTopic keys;
  FormatForTopic values;
  const Node* key = map.find("key");
  sink.windowed_key = key != nullptr && key->text == "windowed";
  if (!sink.windowed_key) {
    sink.key_format = topic_format(compilation_, use, "key", sink.key_format, &keys);
  } else if (!windows() && !std::holds_alternative<Broken>(input_)) {
    reader().report(*key, "these records have no window", "name a plain format, such as string");
  } else {
    forbid_schema(reader(), map, "key");
  }
  sink.value_format = topic_format(compilation_, use, "value", sink.value_format, &values);
  if (sink.route) sink.route->formats = routed_formats(std::move(keys), std::move(values));
  return sink;
}

}  // namespace millrace::topology::manifest

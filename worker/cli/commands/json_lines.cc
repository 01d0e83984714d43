#include "worker/cli/commands/json_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "common/api/topic_pattern.h"
#include "common/base/text.h"
#include "worker/value/json.h"
#include "worker/value/json_scan.h"

namespace millrace::cli {
namespace {

using expr::Kind;
using expr::Value;

constexpr std::size_t kMaxIgnoredFields = 10;
constexpr std::array<std::string_view, 5> kFields = {"topic", "key", "value", "timestamp", "headers"};
constexpr std::string_view kShape = R"(write one object a line, as in {"topic": "orders", "key": "a", "value": {}})";

std::string remedy_for_text(std::string_view line, std::string_view otherwise) {
  if (spec::is_utf16(line)) return "it is UTF-16, so save it as UTF-8";
  if (line.starts_with("\x1f\x8b")) return "it is compressed, so pipe it through zcat to --input -";
  if (line.starts_with('[')) return "turn an array into lines with jq -c '.[]'";
  if (line == "{") return "put each record on one line, as jq -c does";
  return spec::valid_utf8_length(line) < line.size() ? "save it as UTF-8" : std::string(otherwise);
}

// Reading keeps only the later of two fields with one name, which here would lose a record's part without a word.
void refuse_repeated_field(std::string_view text, const Value& object) {
  std::vector<expr::JsonMember> members;
  expr::scan_json(text, members);
  if (members.size() == object.entries().size()) return;
  std::set<std::string> names;
  for (const expr::JsonMember& member : members) {
    const auto [name, is_new] = names.insert(expr::unescape_json(text.substr(member.name_offset, member.name_size)));
    if (is_new) continue;
    throw std::runtime_error("the field " + spec::excerpt(*name) +
                             " is given twice; remove one, or put each record on a line of its own");
  }
}

Value parse_object(std::string_view line) {
  std::string fault = "not a JSON object";
  try {
    const Value json = Value::borrowed_json(line);
    Value object = json.resolved();
    if (object.is(Kind::kMap)) {
      refuse_repeated_field(json.json_text(), object);
      return object;
    }
  } catch (const expr::ValueError& error) {
    fault = error.what();
  }
  throw std::runtime_error(fault + "; " + remedy_for_text(line, kShape));
}

bool is_json(std::string_view text) {
  try {
    Value::borrowed_json(text).validate();
    return true;
  } catch (const expr::ValueError&) {
    return false;
  }
}

bool is_records_field(const expr::MapEntry& entry) { return std::ranges::count(kFields, entry.key.text()) > 0; }

// Whatever might be a record, or a misspelt one, is taken for one: its error then names the other formats.
InputFormat recognise(std::string_view line) {
  if (is_kcat_line(line)) return InputFormat::kKcat;
  if (!is_json(line)) return InputFormat::kRecords;
  const Value json = Value::borrowed_json(line).resolved();
  if (!json.is(Kind::kMap)) return json.is(Kind::kList) ? InputFormat::kRecords : InputFormat::kValues;
  const auto is_telling = [](const expr::MapEntry& entry) {
    const std::string_view name = entry.key.text();
    return (is_records_field(entry) && name != "timestamp") || spec::closest(name, kFields) == "value";
  };
  const bool is_record =
      std::ranges::any_of(json.entries(), is_telling) || std::ranges::all_of(json.entries(), is_records_field);
  return is_record ? InputFormat::kRecords : InputFormat::kValues;
}

bool is_plainly_a_record(std::string_view line) {
  const Value json = Value::borrowed_json(line).resolved();
  if (!json.is(Kind::kMap)) return false;
  const auto has = [&](std::string_view field) { return json.find(Value::borrowed_string(field)) != nullptr; };
  return (has("value") && std::ranges::all_of(json.entries(), is_records_field)) ||
         (has("payload") && is_kcat_line(line));
}

// A whole number passes as it is, so that the topology's own checks of time can be tried.
Millis read_timestamp(const Value& time) {
  if (time.is(Kind::kInt)) return time.as_int();
  try {
    return serde::event_time(time, {.max_future = processors::kEndOfTime}, 0);
  } catch (const expr::ValueError&) {
    throw std::runtime_error("timestamp: " + expr::describe(time) +
                             " is not a time; write milliseconds since the epoch, or a date and time with its zone");
  }
}

// A dead letter holds what was read, which may not fit its topic's format.
void append_part(std::string& out, const serde::Format* format, NullableBytes bytes) {
  if (!bytes) {
    out += "null";
    return;
  }
  const std::size_t start = out.size();
  try {
    serde::append_natural_json(out, format != nullptr ? *format : *serde::bytes_format(), *bytes);
  } catch (const expr::ValueError&) {
    out.resize(start);
    serde::append_natural_json(out, *serde::bytes_format(), *bytes);
  }
}

void append_headers(std::string& out, std::span<const HeaderView> headers) {
  char separator = '{';
  for (const auto& [name, value] : headers) {
    out += std::exchange(separator, ',');
    expr::append_json_string(out, name);
    out += ':';
    append_part(out, serde::string_format().get(), value);
  }
  out += '}';
}

}  // namespace

std::string_view trimmed_line(std::string_view line) {
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

std::optional<InputFormat> RecordParser::format_at(std::string_view line) {
  if (!format_ && !trimmed_line(line).empty()) format_ = recognise(trimmed_line(line));
  return format_;
}

std::optional<topology::DriverInput> RecordParser::parse(std::string_view line) {
  if (trimmed_line(line).empty()) return std::nullopt;
  kept_.clear();
  headers_.clear();
  if (format_at(line) == InputFormat::kKcat) return parse_kcat(trimmed_line(line));
  return format_ == InputFormat::kValues ? parse_value(trimmed_line(line)) : parse_record(trimmed_line(line));
}

topology::DriverInput RecordParser::parse_value(std::string_view line) {
  const auto& [topic, formats] = topic_of({});
  if (!guesses_format_ && formats.value->name() == serde::string_format()->name() && !is_json(line)) {
    return {.topic = topic, .value = kept_.emplace_back(line)};
  }
  const Value json = Value::borrowed_json(line);
  try {
    json.validate();
  } catch (const expr::ValueError& error) {
    throw std::runtime_error(std::string(error.what()) + "; " + remedy_for_text(line, "write one JSON value a line"));
  }
  if (guesses_format_ && is_plainly_a_record(line)) {
    throw std::runtime_error(
        "this line is a whole record, but the first was a bare value; mend one of them, or give --input-format values");
  }
  return {.topic = topic,
          .value = json.resolved().is_null() ? NullableBytes() : keep_encoded("value", *formats.value, json)};
}

topology::DriverInput RecordParser::parse_kcat(std::string_view line) {
  const KcatRecord record = parse_kcat_line(line);
  const auto& [topic, formats] = topic_of(Value::borrowed_string(spec::printable(record.topic)));
  timestamp_ = record.timestamp.value_or(timestamp_);
  for (const auto& [name, value] : record.headers) {
    headers_.push_back({kept_.emplace_back(name), value ? NullableBytes(kept_.emplace_back(*value)) : std::nullopt});
  }
  return {.topic = topic,
          .key = keep_sampled("key", *formats.key, record.key),
          .value = keep_sampled("value", *formats.value, record.value),
          .timestamp = timestamp_,
          .headers = headers_};
}

NullableBytes RecordParser::keep_sampled(std::string_view part, const serde::Format& format,
                                         const KcatRecord::Part& sampled) {
  if (!sampled.bytes) return std::nullopt;
  if (sampled.is_json) return keep_encoded(part, format, Value::borrowed_json(*sampled.bytes));
  // With no broker and no registry, such a format reads JSON in place of its own bytes.
  if (format.traits().needs_registry && !format.traits().shown_as_base64 && !is_json(*sampled.bytes)) {
    throw std::runtime_error(
        fmt::format("the {} is not JSON, and {} cannot be decoded offline; take the sample with "
                    "`millrace tap`, which prints decoded records",
                    part, format.traits().title));
  }
  return kept_.emplace_back(*sampled.bytes);
}

topology::DriverInput RecordParser::parse_record(std::string_view line) {
  const Value object = parse_object(line);
  check_fields(object);
  const auto& [topic, formats] = topic_of(object.field("topic").resolved());
  const Value time = object.field("timestamp").resolved();
  if (!time.is_null()) timestamp_ = read_timestamp(time);
  read_headers(object.field("headers").resolved());
  return topology::DriverInput{.topic = topic,
                               .key = keep_encoded("key", *formats.key, object.field("key")),
                               .value = keep_encoded("value", *formats.value, object.field("value")),
                               .timestamp = timestamp_,
                               .headers = headers_};
}

void RecordParser::check_fields(const Value& object) {
  for (const expr::MapEntry& entry : object.entries()) {
    const std::string_view name = entry.key.text();
    if (std::find(kFields.begin(), kFields.end(), name) != kFields.end()) continue;
    const std::optional<std::string_view> meant = spec::closest(name, kFields);
    if (meant && object.find(Value::borrowed_string(*meant)) == nullptr) {
      throw std::runtime_error("unknown field " + spec::excerpt(name) + "; " + spec::offer(name, kFields, "fields"));
    }
    if (ignored_fields_.size() < kMaxIgnoredFields) ignored_fields_.insert(spec::excerpt(name));
  }
  if (object.find(Value::borrowed_string("value")) != nullptr) return;
  throw std::runtime_error(
      R"(the record has no "value"; wrap its data as {"value": ...}, or write "value": null for a tombstone. )"
      "If each line is a bare value, give --input-format values");
}

const RecordParser::Topic& RecordParser::topic_of(const Value& written) {
  const Value name = topic_.empty() ? written : Value::borrowed_string(topic_);
  const bool has_one_topic = topics_.size() == 1 && !api::TopicPattern::is_name(topics_.begin()->first);
  if (name.is_null() && has_one_topic) return *topics_.begin();
  const std::string text = name.is(Kind::kString) ? std::string(name.text()) : expr::describe(name);
  const auto found = topics_.find(text);
  if (!name.is_null() && found != topics_.end()) return *found;
  std::vector<std::string_view> known;
  for (const Topic& topic : topics_) {
    if (name.is_null() || !api::TopicPattern::is_name(topic.first)) continue;
    if (api::TopicPattern(topic.first).matches(text)) return *topics_.emplace(text, topic.second).first;
  }
  for (const Topic& topic : topics_) known.push_back(topic.first);
  if (name.is_null())
    throw std::runtime_error("the record has no \"topic\"; add one of: " + spec::comma_separated(known) +
                             "; or give --topic");
  throw std::runtime_error(
      "no flow reads the topic " + spec::excerpt(text) + "; " + spec::offer(text, known, "topics") +
      (format_ == InputFormat::kKcat && topic_.empty() ? ". --topic names the one to use in its place" : ""));
}

NullableBytes RecordParser::keep_encoded(std::string_view part, const serde::Format& format, const Value& json) {
  if (json.is_null()) return std::nullopt;
  try {
    return kept_.emplace_back(serde::bytes_from_natural_json(format, expr::to_json(json)));
  } catch (const expr::ValueError& error) {
    throw std::runtime_error(
        fmt::format("the {0} does not fit the format {1}: {2}; correct it, or change the source's `{0}`", part,
                    format.name(), error.what()));
  }
}

void RecordParser::read_headers(const Value& headers) {
  if (headers.is_null()) return;
  if (!headers.is(Kind::kMap)) throw std::runtime_error(R"(headers: not an object; write {"name": "text"})");
  for (const auto& [name, value] : headers.entries()) {
    headers_.push_back(
        {.name = kept_.emplace_back(name.text()), .value = keep_encoded("header", *serde::string_format(), value)});
  }
}

void append_record(std::string& out, const topology::DriverOutput& record) {
  out += R"({"topic":)";
  expr::append_json_string(out, record.topic);
  out += R"(,"key":)";
  append_part(out, record.key_format, record.key);
  if (record.window)
    out += fmt::format(R"(,"window":{{"start":{},"end":{}}})", record.window->start, record.window->end);
  out += R"(,"value":)";
  append_part(out, record.value_format, record.value);
  out += R"(,"timestamp":)" + std::to_string(record.timestamp);
  if (!record.headers.empty()) {
    out += R"(,"headers":)";
    append_headers(out, record.headers);
  }
  out += "}\n";
}

}  // namespace millrace::cli

#include "worker/server/tap.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "common/base/secrets.h"
#include "common/base/text.h"
#include "worker/expr/expression.h"
#include "worker/plan/change_header.h"
#include "worker/value/json.h"

namespace millrace::server {
namespace {

using expr::Value;
using nlohmann::json;
using topology::Position;
using topology::Record;

constexpr std::size_t kMaxIdBytes = 64;
constexpr std::size_t kStartBytes = 1000;

std::string text_of(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

bool is_text(std::string_view bytes) { return spec::valid_utf8_length(bytes) == bytes.size(); }

Value headers_of(const Record& record) {
  std::vector<expr::MapEntry> entries;
  for (const auto& [name, value] : record.header_list()) {
    if (name == topology::kChangeHeader) continue;
    expr::MapEntry& entry = entries.emplace_back();
    entry.key = is_text(name) ? Value::string(name) : Value::string(spec::printable(name));
    if (value) entry.value = is_text(*value) ? Value::borrowed_string(*value) : Value::borrowed_bytes(*value);
  }
  return Value::map(std::move(entries));
}

// The record of a user's topic that it stems from, where that is known.
std::optional<Position> origin_of(const Record& record) {
  if (record.origin == nullptr || record.origin->topic_name.empty()) return std::nullopt;
  return Position{record.origin->topic_name, record.origin->partition, record.origin->offset};
}

expr::Expression compile_filter(const std::string& filter) {
  try {
    return expr::Expression::compile(
        filter, {"key", "value", "timestamp", "headers", "window.start", "window.end", "topic", "partition", "offset"});
  } catch (const expr::CompileError& error) {
    throw std::invalid_argument(std::string("the filter: ") + error.what());
  }
}

bool holds(const expr::Expression& filter, const Record& record) {
  const std::optional<Position> origin = origin_of(record);
  const std::array<Value, 7> parts = {Value::integer(record.timestamp),
                                      filter.reads("headers") ? headers_of(record) : Value(),
                                      record.window ? Value::integer(record.window->start) : Value(),
                                      record.window ? Value::integer(record.window->end) : Value(),
                                      origin ? Value::borrowed_string(origin->topic) : Value(),
                                      origin ? Value::integer(origin->partition) : Value(),
                                      origin ? Value::integer(origin->offset) : Value()};
  std::array<const Value*, 2 + parts.size()> arguments = {&record.key, &record.value};
  std::ranges::transform(parts, arguments.begin() + 2, [](const Value& part) { return &part; });
  return filter.test(arguments);
}

void append_start(std::string& line, std::string_view name, std::string_view text) {
  line += fmt::format(R"("{}Start":)", name);
  expr::append_json_string(line, text.substr(0, kStartBytes));
  line += fmt::format(R"(,"{}Bytes":{},)", name, text.size());
}

// A damaged value is the very thing that someone may be looking for.
void append_part(std::string& line, std::string_view name, const Value& value) {
  try {
    const std::string text = expr::to_json_line(value.is(expr::Kind::kOpaque) ? value.as_opaque().to_value() : value);
    if (text.size() > kMaxTappedPartBytes) return append_start(line, name, text);
    line += fmt::format(R"("{}":{},)", name, text);
  } catch (const expr::ValueError& error) {
    if (value.is(expr::Kind::kJson)) append_start(line, name, value.json_bytes());
    line += fmt::format(R"("{}Error":)", name);
    expr::append_json_string(line, std::string_view(error.what()).substr(0, kStartBytes));
    line += ',';
  }
}

// In the shape of `millrace run`'s lines.
std::string line_of(const Record& record) {
  std::string line = "{";
  if (const std::optional<Position> origin = origin_of(record)) {
    append_part(line, "topic", Value::borrowed_string(origin->topic));
    line += fmt::format(R"("partition":{},"offset":{},)", origin->partition, origin->offset);
  }
  append_part(line, "key", record.key);
  if (record.window)
    line += fmt::format(R"("window":{{"start":{},"end":{}}},)", record.window->start, record.window->end);
  append_part(line, "value", record.value);
  line += fmt::format(R"("timestamp":{},)", record.timestamp);
  if (const Value headers = headers_of(record); !headers.entries().empty()) append_part(line, "headers", headers);
  line.back() = '}';
  return line;
}

}  // namespace

TapRequest parse_tap_request(std::string_view body) {
  constexpr const char* kShape = R"(the body must be like {"id": "a1", "step": "orders/filter", "limit": 10})";
  try {
    const json request = json::parse(body);
    const auto id = request.at("id").get<std::string>();
    if (id.empty() || id.size() > kMaxIdBytes || !request.at("limit").is_number_unsigned()) {
      throw std::invalid_argument(fmt::format("{}, with an id of 1 to {} bytes", kShape, kMaxIdBytes));
    }
    return {id, request.at("step").get<std::string>(), request.value("filter", ""),
            request.at("limit").get<std::size_t>()};
  } catch (const json::exception&) {
    throw std::invalid_argument(kShape);
  }
}

topology::Taps::Render tap_renderer(const std::string& filter) {
  const std::optional<expr::Expression> wanted = filter.empty() ? std::nullopt : std::optional(compile_filter(filter));
  return [wanted](const Record& record) {
    return !wanted || holds(*wanted, record) ? std::optional(redact(line_of(record))) : std::nullopt;
  };
}

// The records stay text, so that no number loses a digit on the way.
std::string catch_json(const topology::Taps::Catch& caught) {
  return text_of({{"records", caught.lines},
                  {"seen", caught.seen},
                  {"failed", caught.failed},
                  {"failure", redact(caught.failure)},
                  {"sampled", caught.sampled}});
}

std::string merged_catch_json(const std::string& step, const std::map<std::string, StatusAnswer>& answers,
                              std::size_t limit) {
  topology::Taps::Catch all;
  std::vector<std::vector<std::string>> lines;
  std::vector<std::string> problems;
  for (const auto& [worker, answer] : answers) {
    try {
      const json caught = json::parse(answer.body);
      all.seen += caught.at("seen").get<std::uint64_t>();
      all.failed += caught.at("failed").get<std::uint64_t>();
      all.sampled = all.sampled || caught.at("sampled").get<bool>();
      if (all.failure.empty()) all.failure = caught.at("failure").get<std::string>();
      lines.push_back(caught.at("records").get<std::vector<std::string>>());
    } catch (const json::exception&) {
      problems.push_back(fmt::format("the records on worker {} are left out: {}", worker,
                                     answer.failure.empty() ? "what answers there is not a worker" : answer.failure));
    }
  }
  for (std::size_t round = 0, before = 1; all.lines.size() != before; ++round) {
    before = all.lines.size();
    for (std::vector<std::string>& own : lines) {
      if (round < own.size() && all.lines.size() < limit) all.lines.push_back(std::move(own[round]));
    }
  }
  json merged = json::parse(catch_json(all));
  merged.update({{"step", step}, {"workers", lines.size()}, {"problems", problems}});
  return text_of(merged);
}

}  // namespace millrace::server

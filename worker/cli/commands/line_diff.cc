#include "worker/cli/commands/line_diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "common/base/text.h"
#include "worker/value/json.h"

namespace millrace::cli {
namespace {

using expr::Kind;
using expr::Value;
using Lines = std::span<const JsonLine>;

constexpr std::size_t kMaxShownBytes = 400;
constexpr std::size_t kMaxFieldsShown = 5;
// After a difference, this far ahead it looks for a line that both have.
constexpr std::size_t kLookAhead = 100;

std::map<std::string, Value> fields_of(const Value& object) {
  std::map<std::string, Value> fields;
  for (const auto& [name, value] : object.entries()) fields.emplace(name.text(), value);
  return fields;
}

// By its digits, since two decimals may be one double.
std::string canonical_number(const Value& number) {
  std::string text = expr::to_json(number);
  if (text.find_first_of("eE") != std::string::npos) return fmt::to_string(number.to_double());
  if (text.find('.') == std::string::npos) return text;
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string canonical_text(const Value& json) {
  const Value value = json.resolved();
  if (value.is_number()) return canonical_number(value);
  std::string text;
  if (value.is(Kind::kList)) {
    for (const Value& item : value.items()) text += canonical_text(item) + ",";
    return "[" + text + "]";
  }
  if (!value.is(Kind::kMap)) return expr::to_json(value);
  for (const auto& [name, field] : fields_of(value)) {
    expr::append_json_string(text, name);
    text += ":" + canonical_text(field) + ",";
  }
  return "{" + text + "}";
}

std::string shown(std::string_view text) {
  if (text.size() <= kMaxShownBytes) return spec::printable(text);
  return spec::printable(text.substr(0, spec::valid_utf8_length(text.substr(0, kMaxShownBytes)))) + "...";
}

// Null stands for a field that is absent.
void compare_fields(const std::string& path, const Value* expected, const Value* got, std::vector<std::string>& found) {
  if (found.size() == kMaxFieldsShown) return;
  if (expected != nullptr && got != nullptr) {
    if (canonical_text(*expected) == canonical_text(*got)) return;
    const Value one = expected->resolved();
    const Value other = got->resolved();
    if (one.is(Kind::kMap) && other.is(Kind::kMap)) {
      std::set<std::string> names;
      for (const Value* object : {&one, &other}) {
        for (const expr::MapEntry& entry : object->entries()) names.emplace(entry.key.text());
      }
      for (const std::string& name : names) {
        const Value key = Value::borrowed_string(name);
        compare_fields(path.empty() ? name : path + "." + name, one.find(key), other.find(key), found);
      }
      return;
    }
    if (one.is(Kind::kList) && other.is(Kind::kList) && one.items().size() == other.items().size()) {
      for (std::size_t i = 0; i < one.items().size(); ++i) {
        compare_fields(fmt::format("{}[{}]", path, i), &one.items()[i], &other.items()[i], found);
      }
      return;
    }
  }
  const auto text = [](const Value* value) { return value != nullptr ? shown(expr::to_json_line(*value)) : "nothing"; };
  found.push_back(
      fmt::format("{}: expected {}, got {}", shown(path.empty() ? "the record" : path), text(expected), text(got)));
}

std::string describe_change(const JsonLine& expected, const JsonLine& got) {
  const Value one = Value::borrowed_json(expected.text);
  const Value other = Value::borrowed_json(got.text);
  std::vector<std::string> fields;
  compare_fields("", &one, &other, fields);
  std::string text =
      fmt::format("line {} differs:\n  - {}\n  + {}\n", expected.number, shown(expected.text), shown(got.text));
  for (const std::string& field : fields) text += "  " + field + "\n";
  return text;
}

// How many lines to pass over on each side, as few as possible, to come to one that they share or to the end of both.
std::pair<std::size_t, std::size_t> next_match(Lines expected, Lines got) {
  for (std::size_t distance = 1; distance <= kLookAhead; ++distance) {
    for (std::size_t left = 0; left <= std::min(distance, expected.size()); ++left) {
      const std::size_t right = distance - left;
      if (left == expected.size() && right == got.size()) return {left, right};
      if (left < expected.size() && right < got.size() && expected[left].canonical == got[right].canonical) {
        return {left, right};
      }
    }
  }
  return {std::min<std::size_t>(1, expected.size()), std::min<std::size_t>(1, got.size())};
}

}  // namespace

JsonLine::JsonLine(std::size_t line_number, std::string json)
    : number(line_number), text(std::move(json)), canonical(canonical_text(Value::borrowed_json(text))) {}

std::string describe_difference(const std::vector<JsonLine>& expected, const std::vector<JsonLine>& got) {
  std::string text;
  std::size_t differences = 0;
  std::size_t last_line = 0;
  Lines left(expected);
  Lines right(got);
  while (!left.empty() || !right.empty()) {
    const bool same = !left.empty() && !right.empty() && left.front().canonical == right.front().canonical;
    const auto [missing, extra] = same ? std::pair<std::size_t, std::size_t>(1, 1) : next_match(left, right);
    for (std::size_t i = 0; i < std::max(missing, extra); ++i) {
      if (i < missing) last_line = left[i].number;
      if (same || ++differences > kMaxDifferencesShown) continue;
      if (i < missing && i < extra) {
        text += describe_change(left[i], right[i]);
      } else if (i < missing) {
        text += fmt::format("line {} is not in the output:\n  - {}\n", last_line, shown(left[i].text));
      } else {
        text += fmt::format("the output has another record {}:\n  + {}\n",
                            last_line == 0 ? "at its start" : fmt::format("after line {}", last_line),
                            shown(right[i].text));
      }
    }
    left = left.subspan(missing);
    right = right.subspan(extra);
  }
  if (differences > kMaxDifferencesShown) text += fmt::format("and {} more\n", differences - kMaxDifferencesShown);
  return text;
}

}  // namespace millrace::cli

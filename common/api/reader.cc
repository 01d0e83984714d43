#include "common/api/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "common/base/text.h"
#include "common/base/units.h"

namespace millrace::spec {
namespace {

std::string found_instead(const Node& node) {
  if (node.kind == Node::Kind::kMap) return "a map";
  return node.kind == Node::Kind::kList ? "a list" : excerpt(node.text);
}

std::string_view how_to_write(Node::Kind kind) {
  if (kind == Node::Kind::kMap) return "write it as {field: value}, with a space after each colon";
  return kind == Node::Kind::kList ? "start each item with \"- \", or write [a, b]" : "write a single value";
}

}  // namespace

std::optional<std::string> name_fault(std::string_view name, std::size_t max_length) {
  if (name.empty()) return "is empty";
  if (name.size() > max_length) return fmt::format("is longer than {} characters", max_length);
  if (name == "." || name == "..") return "is only dots";
  const auto legal = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-'; };
  if (!std::all_of(name.begin(), name.end(), legal)) return "has a character that a topic's name cannot hold";
  return std::nullopt;
}

std::string remedy_for_unknown(const Node& entry, const Words& known, std::string_view noun) {
  if (entry.name.find("\xC2\xA0") != std::string::npos) return "replace the no-break space in it by a plain one";
  if (entry.name.find(':') != std::string::npos) return "put a space after the colon";
  if (entry.kind == Node::Kind::kNull && entry.name.find_first_of(")]'\"") != std::string::npos) {
    return "a comma inside {...} ends an expression, so quote it";
  }
  return known.empty() ? "write {} here" : offer(entry.name, known, noun);
}

void sort_by_line(Problems& problems) {
  std::stable_sort(problems.begin(), problems.end(),
                   [](const Problem& a, const Problem& b) { return a.line < b.line; });
}

Problem Reader::problem(const Node& at, std::string message, std::string remedy) const {
  return {.file = file_, .line = at.line, .field = at.path, .message = std::move(message), .remedy = std::move(remedy)};
}

bool Reader::has_problem(const Node& at) const {
  const auto is_there = [&](const Problem& other) { return other.field == at.path && other.line == at.line; };
  return std::any_of(problems_.begin(), problems_.end(), is_there);
}

void Reader::report(const Node& at, std::string message, std::string remedy) {
  ++reported_;
  // A second complaint about one field only follows from the first.
  if (is_full() || has_problem(at)) return;
  problems_.push_back(problem(at, std::move(message), std::move(remedy)));
}

bool Reader::expect(const Node* node, Node::Kind kind, std::string_view wanted) {
  if (!is_set(node)) return false;
  if (!node->tag.empty()) {
    report(*node, "YAML takes " + excerpt(node->tag) + " for a tag", "quote it");
    return false;
  }
  if (node->kind == kind) return true;
  report(*node, fmt::format("must be {}, not {}", wanted, found_instead(*node)), std::string(how_to_write(kind)));
  return false;
}

const Node& Reader::object(const Node* node, const Words& known) {
  static const Node empty{.kind = Node::Kind::kMap};
  if (node == nullptr) return empty;
  if (!expect(node, Node::Kind::kMap, known.empty() ? "{}" : "a map of " + comma_separated(known))) return *node;
  for (const Node& entry : node->children) {
    if (std::find(known.begin(), known.end(), entry.name) != known.end()) continue;
    report(entry, "unknown field", is_full() ? "" : remedy_for_unknown(entry, known, "fields"));
  }
  return *node;
}

const Node* Reader::required(const Node& map, std::string_view field, std::string_view example) {
  const Node* found = map.find(field);
  if (is_set(found)) return found;
  const auto misspells_it = [&](const Node& entry) { return has_problem(entry) && closest(entry.name, {&field, 1}); };
  const bool already_explained = map.kind == Node::Kind::kScalar || map.kind == Node::Kind::kList
                                     ? has_problem(map)
                                     : std::any_of(map.children.begin(), map.children.end(), misspells_it);
  if (already_explained) {
    ++reported_;
    return nullptr;
  }
  const Node missing{.path = fmt::format("{}{}{}", map.path, map.path.empty() ? "" : ".", field), .line = map.line};
  report(found != nullptr ? *found : missing, "is required",
         fmt::format("write, for example, `{}: {}`", field, example));
  return nullptr;
}

const Node* Reader::one_of(const Node& map, const Words& fields) {
  const Node* first = nullptr;
  for (const std::string_view field : fields) {
    const Node* found = map.find(field);
    if (found == nullptr) continue;
    if (first != nullptr) {
      report(*found, fmt::format("cannot stand beside `{}`", first->name), "keep one of them");
      return nullptr;
    }
    first = found;
  }
  const auto is_faulty = [this](const Node& entry) { return has_problem(entry); };
  if (first == nullptr && std::none_of(map.children.begin(), map.children.end(), is_faulty)) {
    report(map, "is incomplete", "add one of: " + comma_separated(fields));
  }
  return first;
}

std::span<const Node> Reader::list(const Node* node) {
  return expect(node, Node::Kind::kList, "a list") ? node->children : std::span<const Node>();
}

std::span<const Node> Reader::entries(const Node* node) {
  return expect(node, Node::Kind::kMap, "a map") ? node->children : std::span<const Node>();
}

std::map<std::string, std::string> Reader::text_map(const Node* node) {
  std::map<std::string, std::string> texts;
  for (const Node& entry : entries(node)) {
    if (expect(&entry, Node::Kind::kScalar, "text")) texts[entry.name] = entry.text;
  }
  return texts;
}

std::optional<std::string> Reader::text(const Node* node) {
  if (!expect(node, Node::Kind::kScalar, "text")) return std::nullopt;
  if (!node->text.empty()) return node->text;
  report(*node, "is empty", "give it a value");
  return std::nullopt;
}

std::optional<bool> Reader::boolean(const Node* node) {
  if (!expect(node, Node::Kind::kScalar, "true or false")) return std::nullopt;
  if (!node->quoted) {
    // The spellings that kubectl takes.
    for (const std::string_view word : {"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"}) {
      if (node->text == word) return true;
    }
    for (const std::string_view word : {"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"}) {
      if (node->text == word) return false;
    }
  }
  report(*node, excerpt(node->text) + " is not a boolean", "write true or false, without quotes");
  return std::nullopt;
}

std::optional<int> Reader::integer(const Node* node, int min, int max) {
  if (!expect(node, Node::Kind::kScalar, "a whole number")) return std::nullopt;
  const std::string_view digits = node->text;
  int number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  const bool octal = digits.size() > 1 && digits.front() == '0';  // As kubectl would read it.
  if (error == std::errc() && end == digits.end() && !octal && number >= min && number <= max) return number;
  report(*node, "is " + excerpt(digits),
         fmt::format("write a whole number from {} to {}{}", min, max, octal ? ", with no leading zero" : ""));
  return std::nullopt;
}

std::optional<Millis> Reader::duration(const Node* node, Millis min, std::optional<Millis> max) {
  if (!expect(node, Node::Kind::kScalar, "a duration")) return std::nullopt;
  const std::optional<Millis> length = parse_duration(node->text);
  if (!length) {
    report(*node, excerpt(node->text) + " is not a duration",
           "write whole numbers with units, such as 250ms, 30s, 5m, 1h30m or 7d, up to 1,000 years");
  } else if (*length < min) {
    report(*node, node->text + " is too short", "make it at least " + format_duration(min));
  } else if (max && *length > *max) {
    report(*node, node->text + " is too long", "make it at most " + format_duration(*max));
  } else {
    return length;
  }
  return std::nullopt;
}

std::optional<std::string> Reader::name(const Node* node, std::size_t max_length) {
  std::optional<std::string> written = text(node);
  if (!written) return std::nullopt;
  const std::optional<std::string> fault = name_fault(*written, max_length);
  if (!fault) return written;
  report(*node, excerpt(*written) + " " + *fault,
         fmt::format("use up to {} ASCII letters, digits, '.', '_' and '-'", max_length));
  return std::nullopt;
}

std::optional<std::size_t> Reader::word_index(const Node* node, const Words& words) {
  const std::optional<std::string> word = text(node);
  if (!word) return std::nullopt;
  const auto found = std::find(words.begin(), words.end(), *word);
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  report(*node, "unknown value " + excerpt(*word), offer(*word, words, "choices"));
  return std::nullopt;
}

}  // namespace millrace::spec

#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/node.h"
#include "common/api/problem.h"
#include "common/base/clock.h"

namespace millrace::spec {

using Words = std::vector<std::string_view>;

inline constexpr std::size_t kMaxTopicLength = 249;

// Why `name` cannot be part of a topic's name and a file's name, or nothing if it can.
std::optional<std::string> name_fault(std::string_view name, std::size_t max_length);

// Takes typed values from nodes and collects what is wrong with them. Each reader accepts a null pointer for a field
// that is absent, and gives nothing for that, for a null value, and for a bad value, which it reports.
class Reader {
 public:
  // `problems` must outlive the reader.
  Reader(std::string file, Problems& problems) : file_(std::move(file)), problems_(problems) {}

  [[nodiscard]] Problem problem(const Node& at, std::string message, std::string remedy) const;
  void report(const Node& at, std::string message, std::string remedy);

  // How many problems were reported, counting those beyond kMaxProblems.
  [[nodiscard]] std::size_t reported() const { return reported_; }

  // Whether further problems are only counted, so that no time need go into their remedies.
  [[nodiscard]] bool is_full() const { return problems_.size() >= kMaxProblems; }

  // The map, with every field that is not `known` reported. Where there is no map, an empty one.
  const Node& object(const Node* node, const Words& known);

  // The field of `map`, which is reported if it is missing, unless a misspelling of it explains that.
  const Node* required(const Node& map, std::string_view field, std::string_view example);

  // The one field of `map` that is among `fields`. None, or several, are reported.
  const Node* one_of(const Node& map, const Words& fields);

  std::span<const Node> list(const Node* node);
  std::span<const Node> entries(const Node* node);  // Of a map whose names are the user's.
  std::map<std::string, std::string> text_map(const Node* node);

  std::optional<std::string> text(const Node* node);  // Never empty.
  std::optional<bool> boolean(const Node* node);
  std::optional<int> integer(const Node* node, int min, int max);
  std::optional<Millis> duration(const Node* node, Millis min = 0, std::optional<Millis> max = std::nullopt);

  // Text without a `name_fault`.
  std::optional<std::string> name(const Node* node, std::size_t max_length);
  std::optional<std::string> topic(const Node* node) { return name(node, kMaxTopicLength); }

  // `words` stand in the order of the enum's values.
  template <typename Enum>
  std::optional<Enum> choice(const Node* node, const Words& words) {
    const std::optional<std::size_t> index = word_index(node, words);
    return index ? std::optional(static_cast<Enum>(*index)) : std::nullopt;
  }

 private:
  [[nodiscard]] bool has_problem(const Node& at) const;
  bool expect(const Node* node, Node::Kind kind, std::string_view wanted);
  std::optional<std::size_t> word_index(const Node* node, const Words& words);

  std::string file_;
  Problems& problems_;
  std::size_t reported_ = 0;
};

// Whether the field is there and not null. As in Kubernetes, a null field counts as absent.
inline bool is_set(const Node* node) { return node != nullptr && node->kind != Node::Kind::kNull; }

// What to do about an entry whose name is none of the `known` ones, which are `noun`.
std::string remedy_for_unknown(const Node& entry, const Words& known, std::string_view noun);

// Puts problems in the order of their lines.
void sort_by_line(Problems& problems);

}  // namespace millrace::spec

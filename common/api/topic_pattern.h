#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace millrace::api {

// A source's `topicPattern`. It goes by a name that no topic can have: its regular expression between slashes. Threads
// may share it.
class TopicPattern {
 public:
  static constexpr std::size_t kMaxBytes = 1000;
  // For all of an app's patterns together. Each topic is an input of every task that reads its pattern.
  static constexpr std::size_t kMaxTopics = 200;

  static std::string name_of(std::string_view expression);
  static bool is_name(std::string_view text);

  // Throws std::invalid_argument, which says what is wrong with the expression.
  explicit TopicPattern(std::string_view name);

  // Whether the expression matches all of `topic`. See also `is_internal_topic`.
  [[nodiscard]] bool matches(std::string_view topic) const;
  // Every name that it matches starts with this.
  [[nodiscard]] std::string prefix() const;

 private:
  std::shared_ptr<const re2::RE2> expression_;
};

// Whether the name is one that this app, in any version, or the broker keeps for itself. No pattern reads such a topic,
// and no route writes it.
bool is_internal_topic(std::string_view topic, std::string_view application_id);

// Stands for all topics with that prefix, where topics are listed or checked against a policy.
inline std::string any_topic_with(const std::string& prefix) { return prefix + "*"; }

}  // namespace millrace::api

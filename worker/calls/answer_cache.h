#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "worker/plan/call.h"

namespace millrace::calls {

using AnswerPtr = std::shared_ptr<const topology::CallAnswer>;

// Equal for two requests only if the step, the URL, the headers and the body are.
std::string cache_key(const topology::CallDefinition& call, const topology::CallRequest& request);

// Answers until they expire. Beyond its size, those that were used longest ago go first.
class AnswerCache {
 public:
  explicit AnswerCache(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  // Null if there is none.
  [[nodiscard]] AnswerPtr find(std::string_view key, Millis now);
  void put(std::string key, AnswerPtr answer, Millis expires_at);

 private:
  struct Entry {
    std::string key;
    AnswerPtr answer;
    Millis expires_at = 0;
    [[nodiscard]] std::size_t bytes() const;
  };
  void erase(std::list<Entry>::iterator entry);

  std::size_t max_bytes_;
  std::size_t bytes_ = 0;
  std::list<Entry> by_use_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
};

}  // namespace millrace::calls

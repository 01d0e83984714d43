#include "worker/calls/answer_cache.h"

#include <iterator>
#include <utility>

namespace millrace::calls {

// Only the body can have a line break.
std::string cache_key(const topology::CallDefinition& call, const topology::CallRequest& request) {
  std::string key = call.name + '\n' + call.method + '\n' + call.secret_name + '\n' + request.url + '\n';
  for (const auto& [name, value] : request.headers) key.append(name).append(":").append(value).append("\n");
  if (request.body) key.append("\n").append(*request.body);
  return key;
}

std::size_t AnswerCache::Entry::bytes() const {
  constexpr std::size_t kOverhead = 256;
  return kOverhead + key.capacity() + answer->content_type.capacity() + answer->body.capacity();
}

AnswerPtr AnswerCache::find(std::string_view key, Millis now) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  const auto entry = found->second;
  if (entry->expires_at <= now) {
    erase(entry);
    return nullptr;
  }
  by_use_.splice(by_use_.end(), by_use_, entry);
  return entry->answer;
}

void AnswerCache::put(std::string key, AnswerPtr answer, Millis expires_at) {
  if (const auto found = by_key_.find(key); found != by_key_.end()) erase(found->second);
  const Entry& entry = by_use_.emplace_back(Entry{std::move(key), std::move(answer), expires_at});
  by_key_.emplace(entry.key, std::prev(by_use_.end()));
  bytes_ += entry.bytes();
  while (bytes_ > max_bytes_) erase(by_use_.begin());
}

void AnswerCache::erase(std::list<Entry>::iterator entry) {
  bytes_ -= entry->bytes();
  by_key_.erase(entry->key);
  by_use_.erase(entry);
}

}  // namespace millrace::calls

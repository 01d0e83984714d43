#include "worker/expr/eval/field_watcher.h"

#include <fmt/format.h>

#include <utility>

#include "worker/value/json.h"
#include "worker/value/text.h"

namespace millrace::expr {

thread_local constinit FieldWatcher* field_watcher = nullptr;

FieldWatcher::FieldWatcher() : outer_(std::exchange(field_watcher, this)) {}
FieldWatcher::~FieldWatcher() { field_watcher = outer_; }

void FieldWatcher::note(const std::string& path, std::string_view name, const Value& object, bool found) {
  const auto [entry, is_new] = uses_.try_emplace(path);
  Use& use = entry->second;
  use.found = use.found || found;
  if (!is_new || found) return;
  SpellingGuess guess(name);
  const Value fields = object.resolved();
  for (const MapEntry& field : fields.entries()) {
    if (field.key.is(Kind::kString)) guess.offer(field.key.text());
  }
  use.similar = guess.best();
}

std::vector<std::string> FieldWatcher::warnings() const {
  std::vector<std::string> lines;
  for (const auto& [path, use] : uses_) {
    if (use.found) continue;
    const std::string remedy = use.similar.empty()
                                   ? "check its spelling"
                                   : "did you mean " + describe(Value::borrowed_string(use.similar)) + "?";
    lines.push_back(fmt::format("no record had the field `{}`, so it was always null; {}", path, remedy));
  }
  return lines;
}

}  // namespace millrace::expr

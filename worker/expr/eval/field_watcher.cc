#include "worker/expr/eval/field_watcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/value/json.h"
#include "worker/value/text.h"

namespace millrace::expr {

thread_local constinit FieldNotes* field_notes = nullptr;

void FieldNotes::note(const std::string& path, std::string_view name, const Value& object, const EverFound& place) {
  if (path.size() > kMaxPathBytes || (uses_.size() == kMaxFields && !uses_.contains(path))) return;
  const auto [entry, is_new] = uses_.try_emplace(path);
  entry->second.places.insert(&place);
  if (!is_new || place.get()) return;
  SpellingGuess guess(name);
  try {
    const Value fields = object.resolved();
    for (const MapEntry& field : fields.entries()) {
      if (field.key.is(Kind::kString)) guess.offer(field.key.text());
    }
  } catch (const ValueError&) {
    return;  // Damage in a part that the expression does not read must not fail the records that are watched.
  }
  entry->second.similar = guess.best();
}

void FieldNotes::add(const FieldNotes& other) {
  for (const auto& [path, theirs] : other.uses_) {
    if (uses_.size() == kMaxFields && !uses_.contains(path)) continue;
    Use& use = uses_[path];
    use.places.insert(theirs.places.begin(), theirs.places.end());
    if (use.similar.empty()) use.similar = theirs.similar;
  }
}

std::map<std::string, std::string> FieldNotes::warnings() const {
  std::map<std::string, std::string> lines;
  for (const auto& [path, use] : uses_) {
    if (std::ranges::any_of(use.places, &EverFound::get)) continue;
    const std::string remedy = use.similar.empty()
                                   ? "check its spelling"
                                   : "did you mean " + describe(Value::borrowed_string(use.similar)) + "?";
    lines[path] = fmt::format("no record had the field `{}`, so it was always null; {}", path, remedy);
  }
  return lines;
}

}  // namespace millrace::expr

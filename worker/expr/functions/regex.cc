#include <re2/re2.h>

#include <array>
#include <map>

#include "worker/expr/functions/function.h"
#include "worker/value/json.h"
#include "worker/value/text.h"

namespace millrace::expr {
namespace {

constexpr std::size_t kMostCachedPatterns = 128;
constexpr std::int64_t kMostBytesPerPattern = std::int64_t{1} << 20U;
constexpr std::size_t kMostPatternBytes = 10'000;

// Each thread compiles its own, because threads that share one RE2 contend for its lock. Valid until the next call.
const RE2& compiled(std::string_view pattern) {
  thread_local std::map<std::string, RE2, std::less<>> cache;
  if (const auto found = cache.find(pattern); found != cache.end()) return found->second;
  if (cache.size() == kMostCachedPatterns) cache.clear();
  RE2::Options options(RE2::Quiet);
  options.set_max_mem(kMostBytesPerPattern);
  return cache.try_emplace(std::string(pattern), pattern, options).first->second;
}

Value invalid(std::string_view pattern, std::string_view reason) {
  return Value::error("the pattern " + describe(Value::borrowed_string(pattern)) + " is invalid (" +
                      describe(Value::borrowed_string(reason)) +
                      "); use RE2's syntax, which has no lookaround or backreferences");
}

// A short pattern can take milliseconds to compile, and the operator checks every tenant's manifests. So this gives RE2
// too little memory to get far past parsing.
Value check_syntax(std::string_view pattern) {
  if (pattern.size() > kMostPatternBytes) {
    return Value::error("the pattern is over " + std::to_string(kMostPatternBytes) + " bytes; split it into several");
  }
  RE2::Options options(RE2::Quiet);
  options.set_max_mem(1024);
  const RE2 parsed(pattern, options);
  return parsed.ok() || parsed.error_code() == RE2::ErrorPatternTooLarge ? Value() : invalid(pattern, parsed.error());
}

// Walks through the matches of the call's second argument in its first.
class Matches {
 public:
  Matches(const Call& call, const RE2& pattern) : text_(call.text(0)), pattern_(pattern), budget_(call.budget) {}

  bool next() {
    const char* last_end = groups_[0].data() == nullptr ? nullptr : groups_[0].data() + groups_[0].size();
    while (from_ <= text_.size()) {
      budget_.spend(1 + (text_.size() - from_) / 1024);  // Each search may read to the end.
      if (!pattern_.Match(text_, from_, text_.size(), RE2::UNANCHORED, groups_.data(), std::min(groups() + 1, 10)))
        break;
      from_ = end();
      if (!groups_[0].empty()) return true;
      from_ += std::max<std::size_t>(1, character_at(text_, from_).size());
      if (groups_[0].data() != last_end) return true;  // An empty match right after another does not count.
    }
    return false;
  }
  [[nodiscard]] int groups() const { return pattern_.NumberOfCapturingGroups(); }
  [[nodiscard]] std::string_view group(int number) const { return groups_[static_cast<std::size_t>(number)]; }
  [[nodiscard]] std::size_t start() const { return static_cast<std::size_t>(groups_[0].data() - text_.data()); }
  [[nodiscard]] std::size_t end() const { return start() + groups_[0].size(); }

 private:
  std::string_view text_;
  const RE2& pattern_;
  Budget& budget_;
  std::size_t from_ = 0;
  std::array<std::string_view, 10> groups_;
};

Value matches(const Call& call, const RE2& pattern) { return Value::boolean(RE2::PartialMatch(call.text(0), pattern)); }

Value too_many_groups() { return Value::error("the pattern has more than one group; write the others as (?:...)"); }

Value extract(const Call& call, const RE2& pattern) {
  Matches found(call, pattern);
  if (found.groups() > 1) return too_many_groups();
  if (!found.next() || (found.groups() == 1 && found.group(1).empty())) return Value::empty_optional();
  return Value::optional(Value::string(found.group(found.groups())));
}

Value extract_all(const Call& call, const RE2& pattern) {
  Matches found(call, pattern);
  if (found.groups() > 1) return too_many_groups();
  std::vector<Value> all;
  while (found.next()) {
    if (found.groups() == 0 || !found.group(1).empty()) all.push_back(Value::string(found.group(found.groups())));
  }
  return Value::take_list(all);
}

Value replace(const Call& call, const RE2& pattern) {
  const std::string_view replacement = call.text(2);
  if (std::string problem; !pattern.CheckRewriteString(replacement, &problem)) {
    return Value::error("in the replacement " + describe(call[2]) +
                        ", a backslash must come before a group's number or another backslash");
  }
  std::string out;
  std::size_t copied = 0;
  Matches found(call, pattern);
  for (std::int64_t done = 0; !(call.has(3) && done == call.integer(3)) && found.next(); ++done) {
    out.append(call.text(0).substr(copied, found.start() - copied));
    copied = found.end();
    call.budget.spend_bytes(replacement.size());
    for (std::size_t at = 0; at < replacement.size(); ++at) {
      const bool is_group = replacement[at] == '\\' && replacement[++at] != '\\';
      const std::string_view piece = is_group ? found.group(replacement[at] - '0') : replacement.substr(at, 1);
      call.budget.spend_bytes(piece.size());
      out += piece;
    }
  }
  return Value::string(out.append(call.text(0).substr(copied)));
}

template <Value (*kBody)(const Call&, const RE2&)>
Value with_pattern(const Call& call) {
  if (call.text(1).size() > kMostPatternBytes) return check_syntax(call.text(1));
  const RE2& pattern = compiled(call.text(1));
  if (!pattern.ok()) {
    call.budget.spend(kMostBytesPerPattern / sizeof(Value));
    return invalid(call.text(1), pattern.error());
  }
  // The same whether or not it was cached, so that a record fails or passes alike on every worker.
  call.budget.spend(static_cast<std::uint64_t>(pattern.ProgramSize()) * (1 + call.text(0).size() / 256));
  return kBody(call, pattern);
}

constexpr auto kFunctions = std::to_array<Function>({
    {"matches", "ss", with_pattern<matches>, false, check_syntax, 1, false},
    {".matches", "ss", with_pattern<matches>, false, check_syntax, 1, false},
    {"regex.extract", "ss", with_pattern<extract>, false, check_syntax, 1, false},
    {"regex.extractAll", "ss", with_pattern<extract_all>, false, check_syntax, 1, false},
    {"regex.replace", "sss|i", with_pattern<replace>, false, check_syntax, 1, false},
});

}  // namespace

std::span<const Function> regex_functions() { return kFunctions; }

}  // namespace millrace::expr

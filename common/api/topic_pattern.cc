#include "common/api/topic_pattern.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace millrace::api {
namespace {

constexpr std::int64_t kMaxProgramBytes = 256 << 10;
constexpr int kLongestTopic = 249;

}  // namespace

std::string TopicPattern::name_of(std::string_view expression) { return fmt::format("/{}/", expression); }

bool TopicPattern::is_name(std::string_view text) {
  return text.size() > 2 && text.size() <= kMaxBytes + 2 && text.starts_with('/') && text.ends_with('/') &&
         std::ranges::all_of(text, [](char letter) { return letter > ' ' && letter <= '~'; });
}

TopicPattern::TopicPattern(std::string_view name) {
  if (!is_name(name)) {
    throw std::invalid_argument(fmt::format("it must be 1 to {} characters of ASCII, with no spaces", kMaxBytes));
  }
  re2::RE2::Options options;
  options.set_log_errors(false);
  options.set_never_capture(true);
  options.set_max_mem(kMaxProgramBytes);
  expression_ = std::make_shared<const re2::RE2>(name.substr(1, name.size() - 2), options);
  if (!expression_->ok()) throw std::invalid_argument(expression_->error());
}

bool TopicPattern::matches(std::string_view topic) const { return re2::RE2::FullMatch(topic, *expression_); }

// Whatever sorts between two names starts as both do.
std::string TopicPattern::prefix() const {
  std::string least;
  std::string greatest;
  if (!expression_->PossibleMatchRange(&least, &greatest, kLongestTopic + 1)) return "";
  least.erase(std::ranges::mismatch(least, greatest).in1, least.end());
  return least;
}

bool is_internal_topic(std::string_view topic, std::string_view application_id) {
  if (topic.starts_with("__")) return true;
  if (!topic.starts_with(application_id)) return false;
  topic.remove_prefix(application_id.size());
  return topic == "-control" ||
         (topic.starts_with('-') && (topic.ends_with("-changelog") || topic.ends_with("-repartition")));
}

}  // namespace millrace::api

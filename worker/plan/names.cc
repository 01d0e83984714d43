#include "worker/plan/names.h"

#include <fmt/format.h>

#include <algorithm>

namespace millrace::topology {
namespace {

constexpr std::size_t kMaxTopicName = 249;

bool is_legal(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9') ||
         letter == '.' || letter == '_' || letter == '-';
}

}  // namespace

BuildError::BuildError(Origin at, std::string problem, std::string remedy)
    : std::invalid_argument(fmt::format("{}: {}; {}", place_of(at), problem, remedy)),
      at_(std::move(at)),
      problem_(std::move(problem)),
      remedy_(std::move(remedy)) {}

std::string name_for(const Origin& at, const std::string& given) {
  if (!given.empty()) return given;
  return at.name.empty() ? at.flow + "-" + at.kind : at.name;
}

std::string place_of(const Origin& at) {
  if (at.flow.empty()) return at.kind;
  if (at.name.empty()) return fmt::format("flow {}, step {}", at.flow, at.kind);
  return fmt::format("flow {}, step {} ({})", at.flow, at.name, at.kind);
}

std::string repartition_topic(std::string_view application_id, std::string_view name) {
  return fmt::format("{}-{}-repartition", application_id, name);
}

std::string changelog_topic(std::string_view application_id, std::string_view store) {
  return fmt::format("{}-{}-changelog", application_id, store);
}

bool is_topic_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxTopicName && name != "." && name != ".." &&
         std::ranges::all_of(name, is_legal);
}

void check_name(const Origin& at, std::string_view what, std::string_view name) {
  if (name.size() > kMaxTopicName) {
    throw BuildError(at, fmt::format("the {} name {:?} is longer than {} characters", what, name, kMaxTopicName),
                     "use shorter names");
  }
  if (!is_topic_name(name)) {
    throw BuildError(at, fmt::format("{:?} cannot name a {}", name, what), "use letters, digits, '.', '_' and '-'");
  }
}

BuildError name_taken(const Origin& at, std::string_view what, std::string_view name, const Origin& first) {
  return {at, fmt::format("the {} name {} is taken by {}", what, name, place_of(first)),
          "give one of the two steps a name of its own"};
}

}  // namespace millrace::topology

#include "worker/engine/failures.h"

#include <fmt/format.h>

#include <array>
#include <utility>
#include <vector>

#include "worker/plan/change_header.h"
#include "worker/plan/logical_plan.h"
#include "worker/plan/names.h"
#include "worker/value/json.h"

namespace millrace::topology {
namespace {

constexpr std::size_t kMaxMessageBytes = 1000;
constexpr std::size_t kMaxKeptKeyBytes = 200;
constexpr std::array<std::string_view, 3> kStageNames = {"decode", "evaluate", "produce"};

using Facts = std::vector<std::pair<std::string_view, std::string>>;

Facts facts_of(const Failure& failure) {
  Facts facts = {{"error.stage", std::string(kStageNames.at(static_cast<std::size_t>(failure.stage)))},
                 {"error.flow", failure.at->flow},
                 {"error.step", failure.at->name.empty() ? failure.at->kind : failure.at->name},
                 {"error.message", std::string(failure.message.substr(0, kMaxMessageBytes))}};
  if (failure.position) {
    facts.emplace_back("error.topic", failure.position->topic);
    facts.emplace_back("error.partition", std::to_string(failure.position->partition));
    facts.emplace_back("error.offset", std::to_string(failure.position->offset));
  }
  if (!failure.repartition_topic.empty()) facts.emplace_back("error.repartition", failure.repartition_topic);
  return facts;
}

std::vector<HeaderView> with_facts(std::span<const HeaderView> headers, const Facts& facts) {
  std::vector<HeaderView> all(headers.begin(), headers.end());
  std::erase_if(all, [](const HeaderView& header) { return header.name == kChangeHeader; });
  for (const auto& [name, value] : facts) all.push_back({name, value});
  return all;
}

}  // namespace

// Behind a repartition topic, an origin may have only the id of its topic.
std::optional<Position> origin_of(const Record& record, const LogicalPlan& plan) {
  const RecordOrigin* origin = record.origin;
  if (origin == nullptr) return std::nullopt;
  const std::string_view topic = origin->topic_name.empty() ? plan.input_topic(origin->topic) : origin->topic_name;
  if (topic.empty()) return std::nullopt;
  return Position{topic, origin->partition, origin->offset};
}

std::string describe_failure(const Failure& failure) {
  if (!failure.position) return fmt::format("{}: {}", place_of(*failure.at), failure.message);
  return fmt::format("{}, topic {}, partition {}, offset {}: {}", place_of(*failure.at), failure.position->topic,
                     failure.position->partition, failure.position->offset, failure.message);
}

ErrorAction decide(const ErrorPolicy& policy, const Failure& failure, const std::optional<Position>& to_skip) {
  const ErrorAction action = policy.handler ? policy.handler(failure) : policy.action;
  if (action == ErrorAction::kFail && to_skip) {
    throw RecordFailure(fmt::format("{}; to pass over this record, use `millrace skip {} {} {}`",
                                    describe_failure(failure), to_skip->topic, to_skip->partition, to_skip->offset));
  }
  if (action == ErrorAction::kFail) throw RecordFailure(describe_failure(failure));
  if (action == ErrorAction::kDeadLetter && policy.dead_letter_topic.empty()) {
    throw RecordFailure(describe_failure(failure) +
                        " (the handler asked for a dead letter, but no topic is set for them)");
  }
  return action;
}

std::optional<std::string> plain_bytes(const Value& value) {
  try {
    if (value.is_null()) return std::nullopt;
    if (value.is(expr::Kind::kOpaque)) return plain_bytes(value.as_opaque().to_value());
    if (value.is(expr::Kind::kString) || value.is(expr::Kind::kBytes)) return std::string(value.text());
    if (value.is(expr::Kind::kJson)) return std::string(value.json_bytes());
    return expr::to_json(value);
  } catch (const expr::ValueError&) {
    return std::nullopt;  // That it cannot be written may be the very fault that the letter reports.
  }
}

void send_dead_letter(Output& output, std::size_t index, const Failure& failure, std::span<const HeaderView> headers,
                      Millis timestamp) {
  // That the timestamp is out of bounds may be the very fault that the letter reports, so the present can stand in.
  const auto send = [&](NullableBytes key, NullableBytes value, std::span<const HeaderView> all_headers) {
    try {
      output.send(index, {key, value, timestamp, all_headers});
    } catch (const Unproducible&) {
      output.send(index, {key, value, -1, all_headers});
    }
  };
  Facts facts = facts_of(failure);
  try {
    send(failure.key, failure.value, with_facts(headers, facts));
    return;
  } catch (const Unproducible& refusal) {
    facts.emplace_back("error.omitted", refusal.what());
  }
  try {
    // The key is never null, which a compacted topic would refuse.
    send(failure.key.value_or("").substr(0, kMaxKeptKeyBytes), "", with_facts({}, facts));
  } catch (const Unproducible& refusal) {
    throw RecordFailure(
        fmt::format("{} (and its dead letter was refused: {})", describe_failure(failure), refusal.what()));
  }
}

}  // namespace millrace::topology

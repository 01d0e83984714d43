#include "worker/runtime/topics/topic_upkeep.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "common/base/log.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {
namespace {

// A change takes a moment to reach the brokers from the controller.
constexpr int kChangeChecks = 100;
constexpr std::chrono::milliseconds kChangeCheckInterval{50};

bool is_denial(const kafka::Error& error) {
  return error.code() == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
         error.code() == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED;
}

// Whether the broker may have objected to a setting. A policy that throws anything of its own gives "unknown".
bool is_objection(const kafka::Error& error) {
  switch (error.code()) {
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
    case RD_KAFKA_RESP_ERR_UNKNOWN:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
      return true;
    default:
      return false;
  }
}

[[noreturn]] void refuse_chosen(const std::string& topic, const WantedSetting& setting, const kafka::Error& error) {
  throw Fatal(
      "TopicConfigRefused",
      fmt::format("the broker refuses {}={} for topic {} ({}); {}", setting.name, setting.value, topic, error.what(),
                  is_denial(error) ? "grant AlterConfigs on the topic, or take that out of spec.kafka.topicConfig"
                                   : "correct it in spec.kafka.topicConfig, or take it out"));
}

// Finds the settings that the broker takes for a new topic, by trials that create nothing. Services word their
// refusals as they like, and name only the first setting, if any.
class CreationTrial {
 public:
  CreationTrial(kafka::Admin& admin, kafka::NewTopic topic, const WorkerOptions& options)
      : admin_(admin), topic_(std::move(topic)), options_(options) {}

  // Empty if the broker refuses the topic whatever its settings.
  std::optional<kafka::Config> most_of(WantedSettings wanted) {
    if (!find_start(wanted)) return std::nullopt;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const WantedSetting setting = wanted[i];
      if (topic_.config.contains(setting.name)) continue;
      kafka::Config more = topic_.config;
      more[setting.name] = setting.value;
      const std::optional<kafka::Error> objection = attempt(std::move(more));
      if (!objection) continue;
      if (setting.purpose == Purpose::kChosen) refuse_chosen(topic_.name, setting, *objection);
      log::info("leaving {}={} out: {}", setting.name, setting.value, objection->what());
      if (setting.name == kTimestampBefore) wanted.push_back(older_timestamp_setting());
    }
    spare_from_retention();
    return topic_.config;
  }

 private:
  // A window changelog can do without trimming. If the broker's own retention is harmless, a correction brings it back.
  void spare_from_retention() {
    kafka::Config config = topic_.config;
    if (config["cleanup.policy"] != "compact,delete") return;
    if (config.contains("retention.ms") && config.contains("retention.bytes")) return;
    config["cleanup.policy"] = "compact";
    attempt(std::move(config));
  }

  // A policy may also demand a setting, so the empty set is the last to be tried.
  bool find_start(const WantedSettings& wanted) {
    const auto without = [&](auto is_left_out) {
      WantedSettings rest = wanted;
      std::erase_if(rest, is_left_out);
      return to_config(rest);
    };
    const auto is_optional = [](const WantedSetting& setting) {
      return setting.purpose == Purpose::kPreferred ||
             (setting.purpose == Purpose::kNeeded && setting.name.starts_with("message.timestamp."));
    };
    return !attempt(without(is_optional)) ||
           !attempt(without([](const WantedSetting& setting) { return setting.purpose != Purpose::kChosen; })) ||
           !attempt({});
  }

  // Keeps `config` if the broker takes it.
  std::optional<kafka::Error> attempt(kafka::Config config) {
    try {
      admin_.validate_topic({topic_.name, topic_.partitions, config}, options_.replication_factor);
    } catch (const kafka::Error& error) {
      if (!is_objection(error)) throw;
      return error;
    }
    topic_.config = std::move(config);
    return std::nullopt;
  }

  kafka::Admin& admin_;
  kafka::NewTopic topic_;
  const WorkerOptions& options_;
};

// Corrects one topic.
class Correction {
 public:
  Correction(kafka::Admin& admin, std::string topic, TopicKind kind, kafka::TopicConfig& found)
      : admin_(admin), topic_(std::move(topic)), kind_(kind), found_(found) {}

  // Returns a message if harm is left.
  std::optional<std::string> run(const kafka::Config& chosen) {
    const WantedSettings wanted = corrections(kind_, found_, chosen);
    if (!wanted.empty()) change(wanted);
    if (!changed_.empty()) await_changes();
    if (const std::optional<Harm> harm = find_harm(kind_, found_.values)) return explain(*harm);
    for (const WantedSetting& setting : wanted) {
      if (setting.purpose != Purpose::kNeeded || !refusals_.contains(setting.name)) continue;
      log::warn("topic {} keeps {}={}, under which it may grow without end or refuse a record; {}", topic_,
                setting.name, found_.values[setting.name], remedy(setting));
    }
    return std::nullopt;
  }

 private:
  std::optional<kafka::Error> attempt(const kafka::Config& config) {
    try {
      admin_.alter_topic_config(topic_, config);
    } catch (const kafka::Error& error) {
      if (!is_objection(error) && !is_denial(error)) throw;
      return error;
    }
    for (const auto& [name, value] : config) {
      const auto before = found_.values.find(name);
      log::info("set {}={} on topic {}, which had {}", name, value, topic_,
                before == found_.values.end() ? "no value" : before->second);
      changed_[name] = value;
    }
    return std::nullopt;
  }

  // One setting that the broker objects to must not hold back the others.
  void change(const WantedSettings& wanted) {
    const std::optional<kafka::Error> of_all = attempt(to_config(wanted));
    if (!of_all) return;
    for (const WantedSetting& setting : wanted) {
      if (would_harm(setting)) continue;
      const auto refusal = is_denial(*of_all) ? of_all : attempt({{setting.name, setting.value}});
      if (!refusal) continue;
      if (setting.purpose == Purpose::kChosen) refuse_chosen(topic_, setting, *refusal);
      refusals_.emplace(setting.name, *refusal);
    }
  }

  // As the delete policy would, where the retention could not be lifted.
  [[nodiscard]] bool would_harm(const WantedSetting& setting) const {
    kafka::Config config = changed_;
    config.insert(found_.values.begin(), found_.values.end());
    if (find_harm(kind_, config)) return false;
    config[setting.name] = setting.value;
    return find_harm(kind_, config).has_value();
  }

  // Some services accept a change and ignore it, so only what is read back counts.
  void await_changes() {
    const auto is_shown = [&](const auto& change) {
      const auto shown = found_.values.find(change.first);
      return shown == found_.values.end() || same_value(shown->second, change.second);
    };
    for (int check = 0; check < kChangeChecks; ++check) {
      if (check > 0) std::this_thread::sleep_for(kChangeCheckInterval);
      found_ = admin_.topic_configs({topic_})[topic_];
      if (std::ranges::all_of(changed_, is_shown)) return;
    }
  }

  [[nodiscard]] std::string remedy(const WantedSetting& setting) const {
    const std::string by_hand = fmt::format("set {}={} on the topic", setting.name, setting.value);
    const auto refusal = refusals_.find(setting.name);
    if (refusal == refusals_.end()) return "the broker took the correction, but does not show it; " + by_hand;
    if (is_denial(refusal->second)) return by_hand + ", or grant the app AlterConfigs on it";
    return fmt::format("have the cluster's owner {} or allow that ({})", by_hand, refusal->second.what());
  }

  [[nodiscard]] std::string explain(const Harm& harm) const {
    return fmt::format("topic {} has {}={}, so {}; {}", topic_, harm.remedy.name, harm.value, harm.effect,
                       remedy(harm.remedy));
  }

  kafka::Admin& admin_;
  std::string topic_;
  TopicKind kind_;
  kafka::TopicConfig& found_;
  kafka::Config changed_;
  std::map<std::string, kafka::Error> refusals_;  // By setting.
};

}  // namespace

void create_own_topics(kafka::Admin& admin, const OwnTopics& own, const std::map<std::string, int>& partitions,
                       const WorkerOptions& options) {
  std::vector<kafka::NewTopic> topics;
  for (const auto& [name, count] : partitions) {
    log::info("creating topic {} with {} partitions", name, count);
    topics.push_back({name, count, to_config(settings_for_new_topic(own.at(name), options.topic_config))});
  }
  try {
    admin.create_topics(topics, options.replication_factor);
    return;
  } catch (const kafka::Error& error) {
    if (!is_objection(error)) throw;
    // A trial of a topic that exists passes, whatever its settings.
    std::set<std::string> names;
    for (const kafka::NewTopic& topic : topics) names.insert(topic.name);
    const auto made = admin.describe_topics(names);
    std::erase_if(topics, [&](const kafka::NewTopic& topic) { return made.contains(topic.name); });
    for (kafka::NewTopic& topic : topics) {
      const auto taken = CreationTrial(admin, topic, options)
                             .most_of(settings_for_new_topic(own.at(topic.name), options.topic_config));
      if (!taken) throw;
      topic.config = *taken;
    }
  }
  admin.create_topics(topics, options.replication_factor);
}

std::vector<std::string> correct_own_topics(kafka::Admin& admin, const OwnTopics& own, TopicConfigs& found,
                                            const kafka::Config& chosen) {
  std::vector<std::string> harms;
  for (const auto& [topic, kind] : own) {
    if (!found.contains(topic)) continue;
    if (auto harm = Correction(admin, topic, kind, found.at(topic)).run(chosen)) harms.push_back(std::move(*harm));
  }
  return harms;
}

}  // namespace millrace::runtime

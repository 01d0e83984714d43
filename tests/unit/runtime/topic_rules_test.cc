#include "worker/runtime/topics/topic_rules.h"

#include <gmock/gmock.h>

namespace millrace::runtime {
namespace {

using enum TopicKind;
using kafka::Config;
using Names = std::vector<std::string>;

constexpr const char* kGreatest = "9223372036854775807";
constexpr const char* kBefore = "message.timestamp.before.max.ms";
constexpr const char* kAfter = "message.timestamp.after.max.ms";
constexpr const char* kDifference = "message.timestamp.difference.max.ms";

// A topic as the app would make it, with changes. An empty value takes a setting away.
kafka::TopicConfig topic(TopicKind kind, const Config& changes = {}) {
  kafka::TopicConfig found{.values = to_config(settings_for_new_topic(kind, {}))};
  for (const auto& [name, value] : changes) found.values[name] = value;
  std::erase_if(found.values, [](const auto& setting) { return setting.second.empty(); });
  return found;
}

Names names(const WantedSettings& settings) {
  Names all;
  for (const WantedSetting& setting : settings) all.push_back(setting.name);
  return all;
}

TEST(TopicRules, CorrectWhatMattersAndNameWhatHarms) {
  const struct {
    TopicKind kind;
    Config changes;
    Names corrected;
    std::string harm;
  } cases[] = {
      {kControl, {}, {}, ""},
      {kRepartition, {}, {}, ""},
      {kKeyValueChangelog, {}, {}, ""},
      {kWindowChangelog, {{"cleanup.policy", "delete,compact"}}, {}, ""},
      {kControl, {{"retention.ms", "5"}, {"message.timestamp.type", "LogAppendTime"}}, {}, ""},
      {kControl, {{"max.message.bytes", "1048588"}}, {"max.message.bytes"}, ""},
      {kControl, {{"max.message.bytes", "99999999"}}, {}, ""},
      {kControl,
       {{"cleanup.policy", "delete"}, {"retention.ms", "5"}},
       {"retention.ms", "cleanup.policy"},
       "retention.ms"},
      {kKeyValueChangelog, {{"retention.ms", "5"}}, {}, ""},
      {kKeyValueChangelog, {{"cleanup.policy", "delete"}}, {"cleanup.policy"}, ""},
      {kWindowChangelog, {{"retention.bytes", "0"}}, {"retention.bytes"}, "retention.bytes"},
      {kWindowChangelog, {{"retention.ms", kGreatest}}, {}, ""},
      {kWindowChangelog,
       {{"cleanup.policy", "compact"}, {"retention.ms", "5"}},
       {"retention.ms", "cleanup.policy"},
       ""},
      {kRepartition, {{"cleanup.policy", "compact,delete"}}, {"cleanup.policy"}, "cleanup.policy"},
      {kRepartition,
       {{"message.timestamp.type", "LogAppendTime"}},
       {"message.timestamp.type"},
       "message.timestamp.type"},
      {kRepartition, {{kBefore, kGreatest}, {kAfter, "3600000"}}, {kAfter}, ""},
      {kRepartition, {{kBefore, kGreatest}, {kDifference, "5"}}, {kBefore}, ""},
      {kRepartition, {{kBefore, ""}, {kAfter, ""}, {kDifference, "5"}}, {kDifference}, ""},
      {kRepartition, {{kBefore, ""}, {kAfter, ""}, {kDifference, kGreatest}}, {}, ""},
      {kKeyValueChangelog, {{"segment.bytes", "1073741824"}, {"delete.retention.ms", "5"}}, {"segment.bytes"}, ""},
  };
  for (const auto& [kind, changes, corrected, harm] : cases) {
    SCOPED_TRACE(testing::PrintToString(changes));
    const kafka::TopicConfig found = topic(kind, changes);
    EXPECT_EQ(names(corrections(kind, found, {})), corrected);
    EXPECT_EQ(find_harm(kind, found.values).value_or(Harm()).remedy.name, harm);
  }
}

TEST(TopicRules, AUsersValueOverridesWhatIsPreferred) {
  kafka::TopicConfig found = topic(kRepartition, {{"segment.bytes", "2000000"}, {"min.cleanable.dirty.ratio", "0.5"}});
  found.overridden = {"segment.bytes"};
  EXPECT_EQ(names(corrections(kRepartition, found, {{"min.cleanable.dirty.ratio", "0.50"}})), Names());
  const Config chosen{{"segment.bytes", "3000000"}, {"unheard.of", "1"}};
  EXPECT_EQ(to_config(corrections(kRepartition, found, chosen)), chosen);
  EXPECT_EQ(to_config(settings_for_new_topic(kRepartition, chosen)).at("segment.bytes"), "3000000");
}

TEST(TopicRules, AUsersSizesDoNotShutOutControlRecords) {
  const auto control = [](const std::string& bytes) {
    return to_config(settings_for_new_topic(kControl, {{"segment.bytes", bytes}, {"max.message.bytes", bytes}}));
  };
  EXPECT_EQ(control("2000000"), to_config(settings_for_new_topic(kControl, {})));
  EXPECT_EQ(control("20000000").at("max.message.bytes"), "20000000");
}

TEST(TopicRules, ReadTheBoundsOnTimestampsOfEveryBrokerVersion) {
  using Bounds = std::pair<std::optional<Millis>, std::optional<Millis>>;
  const std::pair<Config, Bounds> cases[] = {
      {{}, {}},
      {{{kBefore, kGreatest}, {kAfter, "3600000"}}, {std::nullopt, 3'600'000}},
      {{{kBefore, "0"}, {kAfter, kGreatest}, {kDifference, "7"}}, {0, 7}},
      {{{kDifference, "7"}}, {7, 7}},
      {{{kBefore, "5"}, {kAfter, "5"}, {"message.timestamp.type", "LogAppendTime"}}, {}},
      {topic(kRepartition, {{kDifference, "7"}}).values, {}},
  };
  for (const auto& [config, bounds] : cases) {
    const TopicSettings settings = read_settings(config);
    EXPECT_EQ(Bounds(settings.most_past_ms, settings.most_future_ms), bounds) << testing::PrintToString(config);
  }
}

TEST(TopicRules, ABatchMustFitInASegment) {
  EXPECT_EQ(read_settings({{"max.message.bytes", "9000000"}, {"segment.bytes", "2000000"}}).max_batch_bytes, 2'000'000);
  EXPECT_EQ(read_settings({{"max.message.bytes", "what"}}), TopicSettings());
}

}  // namespace
}  // namespace millrace::runtime

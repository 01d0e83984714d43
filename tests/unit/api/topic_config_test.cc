#include <gmock/gmock.h>

#include "common/api/node.h"
#include "common/api/stream_app.h"

namespace millrace::spec {
namespace {

using testing::HasSubstr;

auto parse(const std::string& settings) {
  return parse_manifest(
      "{apiVersion: millrace.dev/v1alpha1, kind: StreamApp, metadata: {name: a}, spec: {image: app, kafka: "
      "{bootstrapServers: broker, topicConfig: {" +
          settings + "}}}}",
      "app.yaml");
}

TEST(TopicConfig, TakesNumbersAndBooleansAsYamlSpellsThem) {
  const auto [app, problems] = parse(
      "delete.retention.ms: 2_592_000_000, segment.bytes: 1e8, min.insync.replicas: '2', preallocate: Yes, "
      "min.cleanable.dirty.ratio: 0.25, compression.type: zstd, unclean.leader.election.enable: off, flush.ms: null");
  EXPECT_EQ(to_string(problems), "");
  const std::map<std::string, std::string> expected{{"delete.retention.ms", "2592000000"},
                                                    {"segment.bytes", "100000000"},
                                                    {"min.insync.replicas", "2"},
                                                    {"preallocate", "true"},
                                                    {"min.cleanable.dirty.ratio", "0.25"},
                                                    {"compression.type", "zstd"},
                                                    {"unclean.leader.election.enable", "false"}};
  EXPECT_EQ(app.kafka.topic_config, expected);
}

TEST(TopicConfig, RefusesWithFieldValueAndRemedy) {
  std::string many;
  for (int i = 0; i <= 64; ++i) many += "s" + std::to_string(i) + ": 1, ";
  const std::pair<std::string, std::string> cases[] = {
      {"retention.ms: 1000", "topicConfig.retention.ms: is \"1000\", but the broker must keep records"},
      {"retention.bytes: 1000", "take it out"},
      {"cleanup.policy: delete", "is \"delete\", but each kind"},
      {"message.timestamp.type: LogAppendTime", "every event time"},
      {"message.timestamp.after.max.ms: 5", "every event time"},
      {"unclean.leader.election.enable: true", "loses committed records; write false"},
      {"segment.ms: 1h", "is \"1h\"; write a whole number of milliseconds"},
      {"segment.bytes: 010", "no unit or leading zero"},
      {"segment.bytes: [1]", "not a list"},
      {"'a b': 1", "is not the name of a topic setting"},
      {"a: " + std::string(1025, 'x'), "1 to 1024 bytes"},
      {many, "has 65 settings"},
  };
  for (const auto& [settings, words] : cases) EXPECT_THAT(to_string(parse(settings).problems), HasSubstr(words));
}

}  // namespace
}  // namespace millrace::spec

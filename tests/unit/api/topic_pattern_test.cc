#include "common/api/topic_pattern.h"

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace millrace::api {
namespace {

TopicPattern pattern(const std::string& expression) { return TopicPattern(TopicPattern::name_of(expression)); }

TEST(TopicPattern, MatchesWholeNames) {
  EXPECT_TRUE(pattern("a|b-.*").matches("b-1"));
  EXPECT_FALSE(pattern("a|b-.*").matches("ab-1"));
}

TEST(TopicPattern, ItsPrefixIsOneThatEveryMatchHas) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(shop\.orders-.*)", "shop.orders-"},
      {R"(^shop[.](eu|us)-\d+$)", "shop."},
      {"shop.orders", "shop"},  // The dot is any character.
      {R"(shop\.a|bank\.a)", ""},
      {R"(shop\.?.*)", "shop"},
      {R"((shop\.)*x)", ""},
      {R"((?i)shop\..*)", ""},
      {".*", ""},
      {"orders", "orders"},
  };
  for (const auto& [expression, prefix] : cases) EXPECT_EQ(pattern(expression).prefix(), prefix) << expression;
}

TEST(TopicPattern, RefusesWhatIsBrokenOrTooLarge) {
  for (const std::string& expression : {std::string(), std::string("(a"), std::string("a b"), std::string(1001, 'a'),
                                        std::string(R"(\pL{1000}\pL{1000})")}) {
    EXPECT_THROW(pattern(expression), std::invalid_argument) << expression;
  }
}

TEST(TopicPattern, KnowsInternalTopics) {
  for (const char* topic : {"app-control", "app-s-changelog", "app-s-repartition", "__transaction_state"}) {
    EXPECT_TRUE(is_internal_topic(topic, "app")) << topic;
  }
  for (const char* topic : {"app", "app-orders", "apps-s-changelog", "app-eu-control", "_one"}) {
    EXPECT_FALSE(is_internal_topic(topic, "app")) << topic;
  }
}

}  // namespace
}  // namespace millrace::api

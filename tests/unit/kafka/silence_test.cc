#include "common/kafka/silence.h"

#include <gtest/gtest.h>

namespace millrace::kafka {
namespace {

using Addresses = std::set<std::string>;
using Check = std::vector<ConnectionSample>;

TEST(SilenceDetector, FindsABrokerThatKeepsAConnectionWaitingAndAnswersOnNone) {
  const ConnectionSample stuck{.address = "a:1", .waiting = true};
  const ConnectionSample busy{.address = "a:1", .waiting = true, .answered = true};
  const ConnectionSample idle{.address = "a:1"};
  const ConnectionSample other{.address = "b:1", .waiting = true, .answered = true};
  const struct {
    const char* name;
    std::vector<Check> checks;
    Addresses silent;
  } cases[] = {
      {"a request that was just sent", {{idle}, {stuck}}, {}},
      {"two that were just sent", {{idle, idle}, {stuck, stuck}}, {}},
      {"a request that stays unanswered", {{stuck}, {stuck}}, {"a:1"}},
      {"and goes on so", {{stuck}, {stuck}, {stuck}}, {"a:1"}},
      {"beside an idle connection and a live broker", {{stuck, idle, other}, {stuck, idle, other}}, {"a:1"}},
      {"a long poll beside a connection that is served", {{busy, stuck}, {busy, stuck}}, {}},
      {"nothing is asked", {{idle}, {idle}, {idle}}, {}},
      {"an answer starts the count again", {{stuck}, {stuck}, {busy}, {stuck}}, {}},
      {"the connection was closed", {{stuck}, {stuck}, {}}, {}},
  };
  for (const auto& [name, checks, silent] : cases) {
    SilenceDetector detector;
    Addresses found;
    for (const Check& check : checks) found = detector.check(check);
    EXPECT_EQ(found, silent) << name;
  }
}

TEST(DepartedBrokers, AreOnlyThoseThatAreSilentAndNoLongerListed) {
  const Addresses silent = {"lost:1", "slow:1", "bootstrap:1"};
  const Addresses once_listed = {"lost:1", "slow:1", "live:1", "stopping:1"};
  EXPECT_EQ(departed_brokers(silent, once_listed, {"slow:1", "live:1"}), Addresses{"lost:1"});
}

}  // namespace
}  // namespace millrace::kafka

#include "worker/assignment/assignor.h"

#include <gmock/gmock.h>

#include "worker/assignment/leadership.h"

namespace millrace::assignment {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TaskId task(int partition) { return {"sums", partition}; }

class AssignorTest : public testing::Test {
 protected:
  Report& join(const std::string& name) {
    members.insert(name);
    return reports[name] = {.worker = {.name = name, .transactional_ids = {name + "-0"}},
                            .fingerprint = fingerprint,
                            .standbys = {standbys, 1}};
  }

  // Says whether the assignment changed.
  bool reassign() {
    const auto next = next_assignment(assignment, {reports, members, fenced});
    if (next) assignment = *next;
    return next.has_value();
  }

  // Workers warm up and release at once, until the assignment is at rest. Returns the number of new owners.
  int settle() {
    int new_owners = 0;
    for (int round = 0; reassign(); ++round) {
      if (round > 1000) throw std::logic_error("the assignment never came to rest");
      for (const auto& [id, entry] : assignment.tasks) {
        new_owners += entry.epoch == assignment.epoch ? 1 : 0;
        for (auto& [name, report] : reports) {
          const bool follows = name == entry.owner || name == entry.successor || entry.standbys.contains(name);
          if (follows || report.copies.contains(id)) report.copies[id] = {100, follows};
        }
        if (entry.revoked) reports[entry.owner].released[id] = entry.epoch;
      }
    }
    return new_owners;
  }

  std::map<std::string, int> owned() const {
    std::map<std::string, int> counts;
    for (const auto& [id, entry] : assignment.tasks) ++counts[entry.owner];
    return counts;
  }

  TopologyFingerprint fingerprint{"v1", {{"sums", {4, true}}}};
  int standbys = 0;
  Assignment assignment;
  Reports reports;
  std::set<InstanceId> members;
  std::set<InstanceId> fenced;
};

TEST_F(AssignorTest, MovesNoMoreThanANewWorkersShareAndThenRests) {
  fingerprint.subtopologies["sums"].partitions = 12;
  join("a");
  join("b");
  EXPECT_EQ(settle(), 12);
  join("c");
  EXPECT_EQ(settle(), 4);
  EXPECT_EQ(owned(), (std::map<std::string, int>{{"a", 4}, {"b", 4}, {"c", 4}}));
  EXPECT_FALSE(reassign());
}

TEST_F(AssignorTest, RevokesOnlyForAWarmSuccessorAndLimitsWarmups) {
  fingerprint.subtopologies["sums"].partitions = 12;
  join("a");
  settle();
  join("b");
  reassign();
  std::vector<TaskId> moving;
  for (const auto& [id, entry] : assignment.tasks) {
    EXPECT_FALSE(entry.revoked);
    if (entry.successor == "b") moving.push_back(id);
  }
  ASSERT_EQ(moving.size(), kMaxWarmupsPerWorker);

  reports["b"].copies[moving[0]] = {99, true};
  reassign();
  EXPECT_TRUE(assignment.tasks[moving[0]].revoked);
  EXPECT_EQ(assignment.tasks[moving[0]].owner, "a");
  EXPECT_FALSE(assignment.tasks[moving[1]].revoked);

  const AssignmentEpoch old = assignment.tasks[moving[0]].epoch;
  reports["a"].released[moving[0]] = old - 1;
  EXPECT_FALSE(reassign()) << "the release of an earlier epoch frees nothing";
  reports["a"].released[moving[0]] = old;
  reassign();
  EXPECT_EQ(assignment.tasks[moving[0]].owner, "b");
  EXPECT_GT(assignment.tasks[moving[0]].epoch, old);
  EXPECT_EQ(assignment.tasks[moving[0]].previous, old);
}

TEST_F(AssignorTest, KeepsADeadOwnerUntilItIsFencedThenPromotesTheBestCopy) {
  fingerprint.subtopologies["sums"].partitions = 1;
  join("a");
  settle();
  join("b").copies[task(0)] = {10};
  join("c").copies[task(0)] = {90};
  members.erase("a");
  reassign();
  EXPECT_EQ(assignment.tasks[task(0)].owner, "a");
  fenced = {"a"};
  reassign();
  EXPECT_EQ(assignment.tasks[task(0)].owner, "c");
  EXPECT_THAT(assignment.fenced, ElementsAre("a"));
}

TEST_F(AssignorTest, BalancesByMeasuredLoadButNotByNoise) {
  join("a");
  join("b");
  settle();
  const auto measure = [&](int first_of_a, int others) {
    for (const auto& [id, entry] : assignment.tasks) {
      reports[entry.owner].load[id] = entry.owner == "a" ? std::exchange(first_of_a, others) : others;
    }
  };
  measure(100, 40);
  EXPECT_EQ(settle(), 0);
  measure(900, 40);
  EXPECT_EQ(settle(), 1);
  EXPECT_EQ(owned(), (std::map<std::string, int>{{"a", 1}, {"b", 3}}));
}

TEST_F(AssignorTest, KeepsStandbysOffTheOwnersNodeAndZone) {
  fingerprint.subtopologies["sums"].partitions = 1;
  standbys = 1;
  const auto join_at = [&](const char* name, const char* node, const char* zone) {
    WorkerInfo& worker = join(name).worker;
    worker.node = node;
    worker.zone = zone;
    settle();
    return assignment.tasks[task(0)].standbys;
  };
  EXPECT_THAT(join_at("a", "n1", "east"), IsEmpty());
  EXPECT_THAT(join_at("b", "n1", "east"), ElementsAre("b"));
  EXPECT_THAT(join_at("c", "n2", "east"), ElementsAre("c"));
  EXPECT_THAT(join_at("d", "n3", "west"), ElementsAre("d"));
  reports["b"].standbys = {2, 5};
  settle();
  EXPECT_THAT(assignment.tasks[task(0)].standbys, ElementsAre("c", "d"));
}

TEST_F(AssignorTest, ADrainingWorkerKeepsOnlyWhatNobodyCanTake) {
  join("a");
  settle();
  reports["a"].worker.draining = true;
  EXPECT_EQ(settle(), 0);
  join("b");
  settle();
  EXPECT_EQ(owned(), (std::map<std::string, int>{{"b", 4}}));
}

TEST_F(AssignorTest, GivesNothingToAWorkerWithAnotherChangelog) {
  join("a").changelog_ids = {{"log", "first"}};
  settle();
  join("b").changelog_ids = {{"log", "second"}};
  settle();
  EXPECT_EQ(owned(), (std::map<std::string, int>{{"a", 4}}));
  EXPECT_EQ(assignment.changelog_ids.at("log"), "first");
}

TEST_F(AssignorTest, TheLeaderFencesAnOwnerThatMissesTheReleaseDeadline) {
  join("a");
  settle();
  join("b").copies[task(0)] = {100, true};
  reassign();
  ASSERT_TRUE(assignment.tasks[task(0)].revoked);
  Leadership leadership(assignment);
  EXPECT_THAT(leadership.decide(reports, members, 1000).fence, IsEmpty());
  EXPECT_THAT(leadership.decide(reports, members, 1000 + kReleaseDeadlineMs).fence, IsEmpty());
  EXPECT_THAT(leadership.decide(reports, members, 1001 + kReleaseDeadlineMs).fence.at("a"), ElementsAre("a-0"));
}

}  // namespace
}  // namespace millrace::assignment

#include "operator/observe/waker.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "common/api/topic_pattern.h"
#include "common/base/wakeup.h"
#include "common/kafka/admin.h"
#include "operator/observe/topic_listing.h"

namespace millrace::op {
namespace {

constexpr Millis kIntervalMs = 1000;
constexpr Millis kTimeoutMs = 3000;
constexpr Millis kSuspectsBudgetMs = 1000;  // In each round, for the apps that are asked about one by one.
constexpr Millis kLongestPauseMs = 5000;
constexpr int kFailuresToReport = 2;  // A single failure is usually a partition's leader moving.
// The client's work grows with the square of a request's partitions, and all its apps share a request's failure.
constexpr std::size_t kAppsPerRequest = 200;
constexpr std::size_t kMaxPartitions = 100'000;
constexpr std::size_t kMaxErrorBytes = 500;

using Topics = std::set<std::string>;

// Throws std::invalid_argument.
kafka::Config client_config(const Waker::Watch& watch) {
  kafka::Config config = kafka::security_config(watch.security);
  config.insert({{"bootstrap.servers", watch.bootstrap_servers},
                 {"client.id", "millrace-operator"},
                 {"allow.auto.create.topics", "false"},
                 {"enable.metrics.push", "false"},
                 {"receive.message.max.bytes", "8388608"},
                 {"socket.keepalive.enable", "true"},
                 {"socket.connection.setup.timeout.ms", "10000"},
                 {"reconnect.backoff.max.ms", "3000"}});
  return config;
}

// Two requests, however many topics. Neither asks for any other topic's metadata.
TopicOffsets ask_for_ends(kafka::Admin& admin, const Topics& topics) {
  std::set<kafka::Partition> partitions;
  for (const auto& [topic, identity] : admin.describe_topics(topics)) {
    if (partitions.size() + static_cast<std::size_t>(identity.partitions) > kMaxPartitions) {
      throw std::length_error(fmt::format("the topics have more than {} partitions", kMaxPartitions));
    }
    for (int index = 0; index < identity.partitions; ++index) partitions.insert({topic, index});
  }
  TopicOffsets ends;
  for (const auto& [partition, end] : admin.list_offsets(partitions, kafka::Boundary::kStableEnd)) {
    std::int64_t& sum = ends[partition.topic];
    if (__builtin_add_overflow(sum, end, &sum)) throw std::overflow_error("the broker's offsets are too large");
  }
  return ends;
}

}  // namespace

class Waker::Impl {
 public:
  explicit Impl(std::function<void(const ObjectName&)> on_change) : on_change_(std::move(on_change)) {}

  ~Impl() {
    const std::scoped_lock lock(mutex_);
    for (Connection& connection : connections_) close(connection);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void track(const ObjectName& name, const Watch& watch) {
    kafka::Config config;
    std::string error = watch.obstacle;
    try {
      if (!watch.topics.empty() && error.empty()) config = client_config(watch);
    } catch (const std::invalid_argument& invalid) {
      error = invalid.what();
    }

    std::unique_lock lock(mutex_);
    connections_.remove_if([](const Connection& connection) { return connection.ended.load(); });
    const auto known = apps_.find(name);
    if (known != apps_.end() && known->second.topics == watch.topics &&
        known->second.application_id == watch.application_id && known->second.connection != nullptr &&
        known->second.connection->config == config) {
      return;
    }
    const std::optional<InputEnds> before = known == apps_.end() ? std::nullopt : known->second.ends;
    forget(name);
    if (watch.topics.empty()) return;

    App& app = apps_[name] = {.topics = watch.topics,
                              .application_id = watch.application_id,
                              .connection = error.empty() ? connect(config, name.namespace_name) : nullptr};
    if (app.connection != nullptr) {
      app.connection->apps.insert(name);
      return;
    }
    app.ends = {.error = error, .refused = error.empty()};
    if (error.empty()) {
      app.ends->error = fmt::format("the operator has its {} connections to Kafka, or its {} for this namespace",
                                    kMaxConnections, kMaxConnectionsOfNamespace);
    }
    if (app.ends == before) return;
    lock.unlock();
    on_change_(name);
  }

  std::optional<InputEnds> ends(const ObjectName& name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = apps_.find(name);
    return found == apps_.end() ? std::nullopt : found->second.ends;
  }

 private:
  // Its thread makes and destroys the client, since either can wait for a name to resolve.
  struct Connection {
    kafka::Config config;
    std::string opened_for;     // A namespace.
    std::set<ObjectName> apps;  // Guarded by mutex_.
    std::atomic<bool> closed = false;
    std::atomic<bool> ended = false;
    Wakeup wakeup;
    std::jthread thread;  // Last, since it uses the rest.
  };

  struct App {
    Topics topics;
    std::string application_id;
    Connection* connection = nullptr;
    std::optional<InputEnds> ends;
    bool suspect = false;  // The last request with its topics failed, so it is asked about separately.
    int failures = 0;
    Millis asked_at = 0;
  };

  struct Question {
    Topics topics;
    std::string application_id;
    std::map<std::string, Topics> unread;  // By pattern: the topics that match it, and are not among `topics`.
  };
  using Batch = std::map<ObjectName, Question>;

  static void close(Connection& connection) {
    connection.closed = true;
    connection.wakeup.signal();
  }

  void forget(const ObjectName& name) {
    const auto app = apps_.extract(name);
    Connection* const connection = app ? app.mapped().connection : nullptr;
    if (connection == nullptr) return;
    connection->apps.erase(name);
    if (connection->apps.empty()) close(*connection);
  }

  // Null when there is no room for another.
  Connection* connect(const kafka::Config& config, const std::string& namespace_name) {
    for (Connection& connection : connections_) {
      if (!connection.closed && connection.config == config) return &connection;
    }
    const auto own = std::count_if(connections_.begin(), connections_.end(),
                                   [&](const Connection& each) { return each.opened_for == namespace_name; });
    if (connections_.size() >= kMaxConnections || own >= kMaxConnectionsOfNamespace) return nullptr;
    Connection& connection = connections_.emplace_back();
    connection.config = config;
    connection.opened_for = namespace_name;
    connection.thread = std::jthread([this, &connection] {
      serve(connection);
      connection.ended = true;
    });
    return &connection;
  }

  void serve(Connection& connection) {
    std::optional<kafka::Admin> admin;
    TopicListing listing;
    for (Millis pause = kIntervalMs; !connection.closed; connection.wakeup.wait(pause)) {
      bool answered = false;
      for (const Batch& batch : trusted(connection)) {
        if (!connection.closed) answered = ask(connection, admin, listing, batch) || answered;
      }
      const Millis deadline = steady_clock_ms() + kSuspectsBudgetMs;
      for (const Batch& suspect : suspects(connection)) {
        if (connection.closed || steady_clock_ms() >= deadline) break;
        answered = ask(connection, admin, listing, suspect) || answered;
      }
      pause = answered ? kIntervalMs : std::min(pause * 2, kLongestPauseMs);
    }
  }

  std::vector<Batch> trusted(const Connection& connection) const {
    const std::scoped_lock lock(mutex_);
    std::vector<Batch> batches;
    for (const ObjectName& name : connection.apps) {
      const App& app = apps_.at(name);
      if (app.suspect) continue;
      if (batches.empty() || batches.back().size() == kAppsPerRequest) batches.emplace_back();
      batches.back()[name] = {app.topics, app.application_id};
    }
    return batches;
  }

  // Each alone, and the one that has waited longest first.
  std::vector<Batch> suspects(const Connection& connection) const {
    const std::scoped_lock lock(mutex_);
    std::multimap<Millis, ObjectName> order;
    for (const ObjectName& name : connection.apps) {
      if (const App& app = apps_.at(name); app.suspect) order.emplace(app.asked_at, name);
    }
    std::vector<Batch> batches;
    for (const auto& [asked_at, name] : order)
      batches.emplace_back()[name] = {apps_.at(name).topics, apps_.at(name).application_id};
    return batches;
  }

  static void add_topics(kafka::Admin& admin, TopicListing& listing, Question& question, Topics& all) {
    for (const std::string& name : question.topics) {
      if (!api::TopicPattern::is_name(name)) {
        all.insert(name);
        continue;
      }
      Topics& unread = question.unread[name];
      for (const std::string& topic : listing.matching(admin, name, question.application_id, steady_clock_ms())) {
        if (!question.topics.contains(topic)) unread.insert(topic);
      }
      all.insert(unread.begin(), unread.end());
    }
  }

  // Returns whether the broker answered.
  bool ask(const Connection& connection, std::optional<kafka::Admin>& admin, TopicListing& listing, Batch batch) {
    InputEnds answer;
    try {
      if (!admin) admin.emplace(connection.config, kTimeoutMs);
      Topics topics;
      for (auto& [name, own] : batch) add_topics(*admin, listing, own, topics);
      answer.ends = ask_for_ends(*admin, topics);
    } catch (const std::exception& error) {
      answer.error = std::string(error.what()).substr(0, kMaxErrorBytes);
    }
    for (const auto& [name, own] : batch) {
      if (record_answer(connection, name, own, answer, batch.size() == 1)) on_change_(name);
    }
    return answer.error.empty();
  }

  // Returns whether the app's ends have changed. An error may name another app's topic, so an app is told only the
  // errors of requests that were made for it alone.
  bool record_answer(const Connection& connection, const ObjectName& name, const Question& asked,
                     const InputEnds& answer, bool alone) {
    const std::scoped_lock lock(mutex_);
    const auto found = apps_.find(name);
    if (found == apps_.end() || found->second.connection != &connection || found->second.topics != asked.topics)
      return false;
    App& app = found->second;
    app.asked_at = steady_clock_ms();
    app.suspect = !answer.error.empty();
    app.failures = app.suspect ? std::min(app.failures + 1, kFailuresToReport) : 0;
    if (app.suspect && (!alone || app.failures < kFailuresToReport || (app.ends && !app.ends->error.empty())))
      return false;

    InputEnds own{.error = answer.error};
    for (const std::string& topic : asked.topics) {
      if (const auto end = answer.ends.find(topic); end != answer.ends.end()) own.ends.insert(*end);
    }
    for (const auto& [pattern, topics] : asked.unread) {
      const auto has_records = [&](const std::string& topic) {
        return answer.ends.contains(topic) && answer.ends.at(topic) > 0;
      };
      if (answer.error.empty()) own.ends[pattern] = std::ranges::count_if(topics, has_records);
    }
    return std::exchange(app.ends, own) != own;
  }

  std::function<void(const ObjectName&)> on_change_;
  mutable std::mutex mutex_;
  std::map<ObjectName, App> apps_;     // Guarded by mutex_.
  std::list<Connection> connections_;  // Likewise. Last, so that their threads end first.
};

Waker::Waker(std::function<void(const ObjectName&)> on_change) : impl_(std::make_unique<Impl>(std::move(on_change))) {}

Waker::~Waker() = default;

void Waker::track(const ObjectName& app, const Watch& watch) { impl_->track(app, watch); }

std::optional<InputEnds> Waker::ends(const ObjectName& app) const { return impl_->ends(app); }

}  // namespace millrace::op

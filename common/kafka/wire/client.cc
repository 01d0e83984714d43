#include "common/kafka/wire/client.h"

#include <fmt/format.h>
#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <future>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "common/base/guarded.h"
#include "common/base/log.h"
#include "common/kafka/diagnosis.h"
#include "common/kafka/wire/connection.h"

namespace millrace::kafka::wire {
namespace {

// Metadata and FindCoordinator wait behind nothing else. Bootstrap addresses have only this lane, and negative ids.
constexpr int kControlLane = -1;
constexpr Millis kMetadataTimeoutMs = 15'000;
// When a broker owes an answer for this long, the others are asked whether they still list it.
constexpr Millis kSilenceMs = 1000;
// Refreshes that follow each other closely are paced, from the first of these to the second.
constexpr Millis kShortestRefreshPauseMs = 10;
constexpr Millis kLongestRefreshPauseMs = 250;
// A broker that is cut off from its controller goes on telling what it last knew.
constexpr int kRefreshesPerBroker = 8;
constexpr Millis kLastingRefusalMs = 3000;
constexpr int kLastingRefusalAttempts = 3;
constexpr Millis kLongestPollMs = 60'000;

}  // namespace

class Client::Impl {
 public:
  struct Shared {
    std::vector<std::function<void()>> tasks;
    std::string refusal;  // Of the last connection, if it was refused.
    std::string last_failure;
    std::optional<ApiVersions> versions;
  };

  Impl(const Config& config, const char* thread_name, Events events) : dialer_(config), events_(std::move(events)) {
    std::vector<Address> bootstrap = dialer_.settings.bootstrap;
    std::ranges::shuffle(bootstrap, std::minstd_rand(std::random_device()()));
    for (const Address& address : bootstrap) addresses_[-1 - static_cast<NodeId>(addresses_.size())] = address;
    thread_ = std::thread([this, name = std::string(thread_name), context = log::Scope::current()] {
      // A write to a closed socket raises SIGPIPE. The threads that dial inherit the mask.
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      pthread_setname_np(pthread_self(), name.c_str());
      const log::Scope scope(context);
      while (!stopping_) turn();
    });
  }

  void stop() {
    stopping_ = true;
    wakeup_.signal();
    thread_.join();
  }

  [[nodiscard]] auto shared() const { return shared_.lock(); }
  [[nodiscard]] int transaction_version() const { return transaction_version_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }

  void post(std::function<void()> task) {
    bool was_empty = false;
    {
      const auto shared = shared_.lock();
      was_empty = shared->tasks.empty();
      shared->tasks.push_back(std::move(task));
    }
    if (was_empty) wakeup_.signal();
  }

  void after(Millis delay_ms, std::function<void()> task) {
    timers_.emplace(steady_clock_ms() + delay_ms, std::move(task));
  }

  void send(Route route, Request request, Handler handler) {
    const auto address = addresses_.find(route.node);
    if (address == addresses_.end() || (route.node < 0 && route.lane != kControlLane)) {
      refresh_metadata();
      after(kLongestRefreshPauseMs, [handler = std::move(handler), route] {
        handler({.error = kTransport, .cause = fmt::format("the cluster lists no broker {}", route.node)});
      });
      return;
    }
    Connection& connection = connections_.try_emplace(route, links_, address->second).first->second;
    connection.add(std::move(request), std::move(handler), steady_clock_ms());
    has_news_ = true;
  }

  void note_throttle(Route route, Millis throttle_ms) {
    const auto found = connections_.find(route);
    if (throttle_ms > 0 && found != connections_.end()) found->second.note_throttle(steady_clock_ms() + throttle_ms);
  }

  void find_coordinator(CoordinatorKind kind, const std::string& key, Millis timeout_ms,
                        std::function<void(const Coordinator&)> handler) {
    const auto write = [kind, key](Writer& out, Version) { write_find_coordinator_request(out, kind, key); };
    const NodeId node = informant_;
    send({node, kControlLane}, {kFindCoordinatorApi, write, timeout_ms},
         [this, node, handler = std::move(handler)](const Reply& reply) {
           if (reply.error != kNoError) {
             if (node == informant_) choose_next_informant();
             return handler({reply.error, reply.cause});
           }
           const Coordinator found = read_find_coordinator_response(reply.reader());
           if (found.error == kNoError) note_address(found.node, found.address);
           handler(found);
         });
  }

  void track(const std::string& topic) {
    if (!topics_.insert(topic).second) return;
    refresh_metadata();
    is_urgent_ = true;
  }

  void refresh_metadata() { wants_metadata_ = has_news_ = true; }

  void look_up(const std::string& topic, const std::shared_ptr<std::promise<TopicMetadata>>& answer) {
    topics_.insert(topic);
    lookups_.push_back({topic, asked_, answer});
    refresh_metadata();
    is_urgent_ = true;
  }

 private:
  struct Lookup {
    std::string topic;
    std::uint64_t after = 0;  // Only later requests for metadata count.
    std::shared_ptr<std::promise<TopicMetadata>> answer;
  };

  void turn() {
    std::vector<std::function<void()>> tasks;
    tasks.swap(shared_.lock()->tasks);
    for (const auto& task : tasks) run(task);
    const Millis now = steady_clock_ms();
    tasks.clear();
    while (!timers_.empty() && timers_.begin()->first <= now) {
      tasks.push_back(std::move(timers_.extract(timers_.begin()).mapped()));
    }
    for (const auto& task : tasks) run(task);

    Millis next = watch_for_silence(now);
    next = std::min(next, ask_for_metadata_if_due(now));
    has_news_ = false;
    for (auto& [route, connection] : connections_) {
      connection.move_to(addresses_.at(route.node), now);
      next = std::min(next, connection.advance(now));
      if (const Millis since = connection.silent_since(); since != kNever && since + kSilenceMs > now) {
        next = std::min(next, since + kSilenceMs);
      }
    }
    std::erase_if(links_.abandoned, [](const auto& dial) { return dial->done(); });
    if (!timers_.empty()) next = std::min(next, timers_.begin()->first);
    receive(has_news_ ? 0 : std::clamp<Millis>(next - std::min(next, steady_clock_ms()), 0, kLongestPollMs));
  }

  void receive(Millis timeout_ms) {
    polled_.assign({{wakeup_.descriptor(), POLLIN, 0}});
    polled_connections_.clear();
    for (auto& [route, connection] : connections_) {
      const std::optional<pollfd> wanted = connection.to_poll();
      if (!wanted) continue;
      polled_.push_back(*wanted);
      polled_connections_.push_back(&connection);
    }
    if (::poll(polled_.data(), polled_.size(), static_cast<int>(timeout_ms)) <= 0) return;
    if (polled_[0].revents != 0) wakeup_.clear();
    for (std::size_t i = 0; i < polled_connections_.size(); ++i) {
      if (polled_[i + 1].revents != 0) polled_connections_[i]->receive(steady_clock_ms());
    }
  }

  template <typename Work>
  void run(const Work& work) {
    if (stopping_) return;
    try {
      work();
    } catch (const Error& error) {
      report(error);
    } catch (const std::exception& error) {
      report(Error(kTransport, "talk to Kafka", error.what()));
    }
  }

  void report(const Error& error) const {
    if (events_.on_failure) events_.on_failure(error);
  }

  void note_address(NodeId node, const Address& address) {
    addresses_[node] = address;
    has_news_ = true;
  }

  void note_open(const ApiVersions& versions) {
    refusals_ = 0;
    const auto shared = shared_.lock();
    shared->refusal.clear();
    if (!shared->versions) shared->versions = versions;
    shared->versions->narrow(versions);
    transaction_version_ = shared->versions->transaction_version;
  }

  void note_failure(const std::string& cause) {
    log::debug("a connection failed: {}", cause);
    refresh_metadata();
    const bool refused = is_refused_connection(cause);
    {
      const auto shared = shared_.lock();
      shared->last_failure = cause;
      if (refused) shared->refusal = cause;
    }
    if (!refused) return;
    const Millis now = steady_clock_ms();
    if (refusals_++ == 0) refused_since_ = now;
    if (refusals_ > kLastingRefusalAttempts && now - refused_since_ >= kLastingRefusalMs) {
      report(Error(kAuthentication, "open a connection", cause));
    }
  }

  static bool is_silent(const Connection& connection, Millis now) {
    return connection.silent_since() <= now - kSilenceMs;
  }

  [[nodiscard]] bool is_silent(const Address& address, Millis now) const {
    return std::ranges::any_of(connections_, [&](const auto& each) {
      return each.second.address() == address && is_silent(each.second, now);
    });
  }

  // A lost node closes no connection. A time-out short enough for that would fail brokers that are only slow.
  Millis watch_for_silence(Millis now) {
    if (std::ranges::none_of(connections_, [&](const auto& each) { return is_silent(each.second, now); })) {
      return kNever;
    }
    if (now >= silence_check_at_) {
      refresh_metadata();
      silence_check_at_ = now + kSilenceMs;
    }
    return silence_check_at_;
  }

  void close_departed(NodeId informant, Millis now) {
    for (auto& [route, connection] : connections_) {
      if (!is_silent(connection, now) || route == Route{informant, kControlLane}) continue;
      if (route.lane == kControlLane) {
        connection.fail(kTransport, "another broker has answered first", now);
      } else if (!metadata_.brokers.contains(route.node)) {
        connection.fail(kTransport, "the broker is silent, and the cluster no longer lists it", now);
      }
    }
  }

  // The brokers and the bootstrap addresses take turns, so a cluster whose brokers have all moved is found again.
  void choose_next_informant() {
    const Millis now = steady_clock_ms();
    auto next = addresses_.find(informant_);
    for (std::size_t left = addresses_.size(); left > 0; --left) {
      if (++next == addresses_.end()) next = addresses_.begin();
      if ((next->first < 0 || metadata_.brokers.contains(next->first)) && !is_silent(next->second, now)) {
        informant_ = next->first;
        break;
      }
    }
    refreshes_in_a_row_ = 0;
  }

  Millis ask_for_metadata_if_due(Millis now) {
    if (!wants_metadata_) return kNever;
    if (now < refresh_at_ && !is_urgent_) return refresh_at_;
    if (is_silent(addresses_.at(informant_), now) || refreshes_in_a_row_ >= kRefreshesPerBroker) {
      choose_next_informant();
    }
    // Its answer, its failure or its silence brings the next turn.
    if (!being_asked_.insert(informant_).second) return kNever;
    wants_metadata_ = is_urgent_ = false;
    const auto write = [topics = topics_](Writer& out, Version version) {
      write_metadata_request(out, version, topics);
    };
    send({informant_, kControlLane}, {kMetadataApi, write, kMetadataTimeoutMs},
         [this, node = informant_, number = ++asked_](const Reply& reply) { take_metadata(node, number, reply); });
    return kNever;
  }

  void take_metadata(NodeId node, std::uint64_t number, const Reply& reply) {
    const Millis now = steady_clock_ms();
    being_asked_.erase(node);
    has_news_ = true;
    const bool in_a_row = now - answered_at_ <= 2 * kLongestRefreshPauseMs;
    refresh_pause_ms_ = in_a_row ? std::min(2 * refresh_pause_ms_, kLongestRefreshPauseMs) : kShortestRefreshPauseMs;
    refreshes_in_a_row_ = in_a_row && refresh_pause_ms_ == kLongestRefreshPauseMs ? refreshes_in_a_row_ + 1 : 0;
    answered_at_ = now;
    refresh_at_ = now + refresh_pause_ms_;
    if (reply.error == kTooOld) fail_lookups(Error(kTooOld, "ask for metadata", reply.cause));
    if (reply.error != kNoError) {
      if (node == informant_) choose_next_informant();
      return refresh_metadata();
    }
    if (number < answered_) return;
    answered_ = number;
    informant_ = node;
    merge(metadata_, read_metadata_response(reply.reader(), reply.version));
    for (const auto& [id, address] : metadata_.brokers) note_address(id, address);
    std::erase_if(lookups_, [&](const Lookup& lookup) {
      if (lookup.after >= number) return false;
      const auto found = metadata_.topics.find(lookup.topic);
      lookup.answer->set_value(found == metadata_.topics.end() ? TopicMetadata{kUnknownTopicOrPartition}
                                                               : found->second);
      return true;
    });
    if (events_.on_metadata) events_.on_metadata();
    close_departed(node, now);
  }

  [[noreturn]] void fail_lookups(const Error& error) {
    for (const Lookup& lookup : std::exchange(lookups_, {})) {
      lookup.answer->set_exception(std::make_exception_ptr(error));
    }
    throw error;
  }

  const Dialer dialer_;
  const Events events_;
  const PollWakeup wakeup_;
  Guarded<Shared> shared_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> transaction_version_ = 0;

  // The rest is the thread's alone.
  Connection::Links links_{.dialer = dialer_,
                           .wakeup = wakeup_,
                           .on_open = [this](const ApiVersions& versions) { note_open(versions); },
                           .on_failure = [this](const std::string& cause) { run([&] { note_failure(cause); }); },
                           .deliver =
                               [this](const Handler& handler, Reply& reply) {
                                 reply.transaction_version = transaction_version_;
                                 run([&] { handler(reply); });
                               }};
  std::map<NodeId, Address> addresses_;  // Of every broker that it has heard of.
  std::map<Route, Connection> connections_;
  std::multimap<Millis, std::function<void()>> timers_;
  std::vector<pollfd> polled_;
  std::vector<Connection*> polled_connections_;
  bool has_news_ = false;  // The next turn must not wait.
  int refusals_ = 0;
  Millis refused_since_ = 0;

  Metadata metadata_;
  std::set<std::string> topics_;
  std::vector<Lookup> lookups_;
  NodeId informant_ = -1;  // The broker to ask about the cluster.
  std::set<NodeId> being_asked_;
  bool wants_metadata_ = false;
  bool is_urgent_ = false;   // A new topic does not wait out the pause.
  std::uint64_t asked_ = 0;  // These two number the requests for metadata.
  std::uint64_t answered_ = 0;
  Millis answered_at_ = 0;
  Millis refresh_at_ = 0;
  Millis refresh_pause_ms_ = kShortestRefreshPauseMs;
  int refreshes_in_a_row_ = 0;
  Millis silence_check_at_ = 0;

  std::thread thread_;
};

Client::Client(const Config& config, const char* thread_name, Events events)
    : impl_(std::make_unique<Impl>(config, thread_name, std::move(events))) {}

Client::~Client() {
  // Handlers reach the client through this pointer until its thread has ended.
  impl_->stop();
}

void Client::post(std::function<void()> task) { impl_->post(std::move(task)); }

Error Client::error(ErrorCode code, std::string_view doing, std::string_view detail) const {
  const std::string refusal = code == kTimedOut || code == kTransport ? impl_->shared()->refusal : "";
  return {code, doing, refusal.empty() ? detail : refusal};
}

int Client::transaction_version() const { return impl_->transaction_version(); }

Version Client::common_version(const Api& api) const {
  const auto shared = impl_->shared();
  return shared->versions ? shared->versions->choose(api) : Version{-1};
}

TopicMetadata Client::look_up(const std::string& topic, Millis timeout_ms) {
  const auto answer = std::make_shared<std::promise<TopicMetadata>>();
  std::future<TopicMetadata> found = answer->get_future();
  post([this, topic, answer] { impl_->look_up(topic, answer); });
  if (found.wait_for(std::chrono::milliseconds(timeout_ms)) == std::future_status::ready) return found.get();
  const std::string cause = impl_->shared()->last_failure;
  throw error(kTimedOut, "look up topic " + topic, cause);
}

void Client::after(Millis delay_ms, std::function<void()> task) { impl_->after(delay_ms, std::move(task)); }

void Client::send(Route route, Request request, Handler handler) {
  impl_->send(route, std::move(request), std::move(handler));
}

void Client::note_throttle(Route route, Millis throttle_ms) { impl_->note_throttle(route, throttle_ms); }

void Client::find_coordinator(CoordinatorKind kind, const std::string& key, Millis timeout_ms,
                              std::function<void(const Coordinator&)> handler) {
  impl_->find_coordinator(kind, key, timeout_ms, std::move(handler));
}

const Metadata& Client::metadata() const { return impl_->metadata(); }

void Client::track(const std::string& topic) { impl_->track(topic); }

void Client::refresh_metadata() { impl_->refresh_metadata(); }

}  // namespace millrace::kafka::wire

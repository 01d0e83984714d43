#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/api/stream_app.h"
#include "common/kafka/security.h"
#include "operator/kube/api.h"
#include "operator/kube/work_queue.h"
#include "operator/model/observed.h"

namespace millrace::op {

struct SecretCopy {
  std::string uid;
  kafka::SecretData data;                     // Only the keys that something reads.
  std::map<std::string, std::string> hashes;  // Of the other keys' values, since a param may name any.

  bool operator==(const SecretCopy&) const = default;
};

// By name. Those that do not exist are left out.
using SecretCopies = std::map<std::string, std::shared_ptr<const SecretCopy>>;

SecretCopy copy_secret(const Json& secret);

// Changes with any value that the manifest's pods read from the Secret `name`, and with no other. It tells nothing to
// one who cannot read the Secret.
std::string secret_digest(const Json& manifest, const std::string& name, const SecretCopy& secret);

// What the operator's own clients need to reach an app's brokers as the app does. A missing Secret counts as empty.
// `account` is as `service_account` gives it.
kafka::Security kafka_security(const spec::Kafka& kafka, const SecretCopies& secrets, std::string account);

// Says which of the Secrets for that does not exist. Empty when all do.
std::string missing_secret(const spec::Kafka& kafka, const SecretCopies& secrets);

// The Secrets that the app names, and those of its earlier versions, which may still run, or run again.
std::set<std::string> needed_secrets(const Observed& observed);

// For Observed::secret_digests. A deleted Secret keeps the digest that the pods have, so that they are not replaced by
// pods that cannot start.
std::map<std::string, std::string> secret_digests(const Observed& observed, const SecretCopies& secrets);

// Keeps copies of the Secrets that apps name, and of no others. It hears only the names of those that change, and then
// fetches the ones it needs, on threads of its own. Threads may share one instance.
class SecretReader {
 public:
  SecretReader(Api& api, std::function<void(const ObjectName& app)> on_change)
      : api_(api), on_change_(std::move(on_change)) {}

  // Adds threads that run until `stop`. With no `namespaces`, the whole cluster is watched.
  void start(const std::vector<std::string>& namespaces, const std::stop_token& stop,
             std::vector<std::jthread>& threads);

  // Sets the Secrets that an app needs, which are sought in its own namespace and nowhere else. Never waits: it gives
  // nothing until all have been looked up, and `on_change` follows.
  std::optional<SecretCopies> read(const ObjectName& app, const std::set<std::string>& names);

 private:
  struct Entry {
    std::set<ObjectName> apps;
    bool looked_up = false;
    std::shared_ptr<const SecretCopy> copy;
  };

  void watch(const Query& query, const std::stop_token& stop);
  bool fetch(const ObjectName& secret);

  Api& api_;
  std::function<void(const ObjectName&)> on_change_;
  WorkQueue queue_{1};
  std::mutex mutex_;  // Guards all that follows.
  std::map<ObjectName, Entry> secrets_;
  std::map<ObjectName, std::set<std::string>> names_by_app_;
};

}  // namespace millrace::op

#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "operator/decide/tenancy/admission.h"

namespace millrace::op {

// Every app's claim and workers, as this leader has granted them. The caches show a grant only later, and meanwhile
// another app could be given the same. Threads may share one instance, if no two admit apps of one namespace at once.
class Ledger {
 public:
  // `wake` asks for an app to be reconciled. `replicas_of` gives the workers of an app that this leader has yet to
  // reconcile. Neither may call back.
  Ledger(std::function<void(const ObjectName&)> wake, std::function<int(const ObjectName&)> replicas_of)
      : wake_(std::move(wake)), replicas_of_(std::move(replicas_of)) {}

  // To be called with every app that the cache shows, before any is admitted.
  void enter(const Json& app, const TenancyStatus& stored);

  // Frees its claim and its share of the quota.
  void release(const ObjectName& app);

  // Of one namespace, or with the empty name of all.
  [[nodiscard]] std::vector<ObjectName> apps(const std::string& namespace_name) const;

  // Empty while an older app with its applicationId has yet to say what it wants; the app is woken when that one has.
  // `cluster_id` is that of the brokers that it wants, if known.
  std::optional<Admission> admit(const Json& app, const TenancyStatus& stored, const Screening& screening,
                                 const std::string& cluster_id);

  // Whether the app's brokers must be asked for their cluster's id.
  [[nodiscard]] bool needs_cluster_id(const ObjectName& app) const;

  void set_workers(const ObjectName& app, int workers);

 private:
  struct Entry {
    std::string uid;
    Claim claim;
    bool screened = false;
    bool has_quota = false;
    std::optional<int> workers;
  };

  // These need the lock.
  void remove(const ObjectName& app);
  void count_workers(Standing& standing);
  void wake_rivals(const Claim& claim) const;
  void wake_neighbours(const ObjectName& app) const;

  std::function<void(const ObjectName&)> wake_;
  std::function<int(const ObjectName&)> replicas_of_;
  mutable std::mutex mutex_;  // Guards all that follows.
  std::map<ObjectName, Entry> entries_;
  std::map<std::string, std::set<ObjectName>> by_application_id_;
};

}  // namespace millrace::op

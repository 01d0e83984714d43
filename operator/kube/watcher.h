#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "operator/kube/api.h"
#include "operator/kube/packer.h"
#include "operator/kube/retention.h"

namespace millrace::op {

// Hands over each change to the query's objects until `stop`, which must also stop `api`. A broken watch resumes where
// it was. `catch_up` returns the version to watch from; it is called first, and again only when the server no longer
// has the history.
void follow(Api& api, const Query& query, const std::stop_token& stop, const std::function<std::string()>& catch_up,
            const std::function<void(const std::string& type, Json& object)>& on_event);

// A copy of one resource's objects, grouped by the app they belong to, kept up to date by listing and then watching.
// Of their managedFields, only what the operator has applied is kept. It may lag behind the server. Threads may share
// one instance.
class Watcher {
 public:
  struct Options {
    Query query;
    std::vector<std::string> namespaces;  // Each is watched on its own. With none, the whole cluster is.
    std::function<ObjectName(const Json&)> group_of;
    std::function<void(const ObjectName& group)> on_change;  // Called on a thread of `start`, after the change shows.
    // Optional. It sees each object whole, before `group_of` does, and may edit it. It returns false to leave it out.
    std::function<bool(Json& object)> prepare;
    std::optional<Retention::Limits> limits;  // Without them, every object is kept.
  };

  explicit Watcher(Options options);

  // Adds threads that follow the server until `stop`.
  void start(Api& api, const std::stop_token& stop, std::vector<std::jthread>& threads);

  // Whether the namespace's first list is complete, and `on_change` has been called for it.
  [[nodiscard]] bool synced(const std::string& namespace_name) const;

  // Whether every namespace is synced, but for those that the server forbids, as it does once one is deleted.
  [[nodiscard]] bool settled() const;

  [[nodiscard]] std::vector<Json> objects(const ObjectName& group) const;
  // Of every group in the namespace, as of one moment.
  [[nodiscard]] std::vector<Json> objects_in(const std::string& namespace_name) const;
  [[nodiscard]] bool has(const ObjectName& group) const;

 private:
  // Objects are kept packed, in some hundred bytes each. Parsed, they would take tens of kilobytes.
  struct Store {
    std::map<ObjectName, std::map<ObjectName, std::string>> groups;
    std::map<ObjectName, ObjectName> group_by_object;
    std::optional<Retention> retention;

    void put(const ObjectName& group, const ObjectName& name, std::string packed);
    std::optional<ObjectName> erase(const ObjectName& name);  // Returns the group that it was in.
  };

  struct Scope {
    Store store;  // Guarded by mutex_.
    std::atomic<bool> synced = false;
    std::atomic<bool> forbidden = false;
  };

  [[nodiscard]] const Scope* scope_of(const std::string& namespace_name) const;
  [[nodiscard]] bool keeps(Json& object) const { return !options_.prepare || options_.prepare(object); }
  std::string pack(Json& object);
  std::string relist(Api& api, const Query& query, Scope& scope);
  void record(Scope& scope, const std::string& type, Json& object);

  Options options_;
  Packer packer_;
  mutable std::mutex mutex_;
  std::map<std::string, Scope> scopes_;  // By namespace, or one under the empty name. The keys never change.
};

}  // namespace millrace::op

#include "operator/kube/watcher.h"

#include <algorithm>

#include "common/base/log.h"
#include "operator/kube/work_queue.h"

namespace millrace::op {
namespace {

constexpr Millis kHealthyWatchMs = 5000;
constexpr Millis kLongestPauseMs = 5000;  // After an outage, caches are this far apart at most.

// A server that was restored from a backup may be behind us, which it reports as a timeout.
bool needs_relist(const ApiError& error) {
  constexpr int kTimeout = 504;
  return error.status() == ApiError::kGone || error.status() == kTimeout;
}

}  // namespace

void follow(Api& api, const Query& query, const std::stop_token& stop, const std::function<std::string()>& catch_up,
            const std::function<void(const std::string&, Json&)>& on_event) {
  std::string version;
  // Any attempt that ends soon counts as a failure, so that nothing the server does can make this loop spin.
  int failures = 0;
  Millis asked_pause_ms = 0;
  do {
    asked_pause_ms = 0;
    const Millis started = steady_clock_ms();
    try {
      if (version.empty()) version = catch_up();
      api.watch(query, version, [&](const std::string& type, Json& object) {
        version = text_at(object, "metadata.resourceVersion");
        if (type != "BOOKMARK") on_event(type, object);
      });
    } catch (const std::exception& error) {
      const auto* refusal = dynamic_cast<const ApiError*>(&error);
      if (refusal != nullptr && needs_relist(*refusal)) version.clear();
      asked_pause_ms = retry_after_ms(error);
      if (!stop.stop_requested()) log::warn("watching {}: {}", query.resource.plural, error.what());
    }
    failures = steady_clock_ms() - started < kHealthyWatchMs ? failures + 1 : 0;
  } while (sleep_for(std::max(asked_pause_ms, std::min(backoff_ms(failures), kLongestPauseMs)), stop));
}

void Watcher::Store::put(const ObjectName& group, const ObjectName& name, std::string packed) {
  groups[group][name] = std::move(packed);
  group_by_object[name] = group;
  if (const auto dropped = retention ? retention->add(group, name) : std::nullopt) erase(*dropped);
}

std::optional<ObjectName> Watcher::Store::erase(const ObjectName& name) {
  const auto entry = group_by_object.extract(name);
  if (entry.empty()) return std::nullopt;
  if (retention) retention->remove(name);
  const auto group = groups.find(entry.mapped());
  group->second.erase(name);
  if (group->second.empty()) groups.erase(group);
  return entry.mapped();
}

Watcher::Watcher(Options options) : options_(std::move(options)) {
  for (const std::string& name : options_.namespaces) scopes_.try_emplace(name);
  if (scopes_.empty()) scopes_.try_emplace("");
}

void Watcher::start(Api& api, const std::stop_token& stop, std::vector<std::jthread>& threads) {
  for (auto& entry : scopes_) {
    Query query = options_.query;
    query.namespace_name = entry.first;
    threads.emplace_back([this, &api, stop, query, &scope = entry.second] {
      follow(
          api, query, stop, [&] { return relist(api, query, scope); },
          [&](const std::string& type, Json& object) { record(scope, type, object); });
    });
  }
}

const Watcher::Scope* Watcher::scope_of(const std::string& namespace_name) const {
  const auto found = scopes_.find(options_.namespaces.empty() ? "" : namespace_name);
  return found == scopes_.end() ? nullptr : &found->second;
}

bool Watcher::synced(const std::string& namespace_name) const {
  const Scope* scope = scope_of(namespace_name);
  return scope != nullptr && scope->synced;
}

bool Watcher::settled() const {
  return std::all_of(scopes_.begin(), scopes_.end(),
                     [](const auto& entry) { return entry.second.synced || entry.second.forbidden; });
}

std::vector<Json> Watcher::objects(const ObjectName& group) const {
  std::map<ObjectName, std::string> texts;
  if (const Scope* scope = scope_of(group.namespace_name)) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = scope->store.groups.find(group); found != scope->store.groups.end()) texts = found->second;
  }
  std::vector<Json> parsed;
  parsed.reserve(texts.size());
  for (const auto& [name, text] : texts) parsed.push_back(Json::parse(packer_.unpack(text)));
  return parsed;
}

std::vector<Json> Watcher::objects_in(const std::string& namespace_name) const {
  std::vector<std::string> texts;
  if (const Scope* scope = scope_of(namespace_name)) {
    const std::scoped_lock lock(mutex_);
    const auto& groups = scope->store.groups;
    for (auto group = groups.lower_bound({namespace_name, ""});
         group != groups.end() && group->first.namespace_name == namespace_name; ++group) {
      for (const auto& [name, text] : group->second) texts.push_back(text);
    }
  }
  std::vector<Json> parsed;
  parsed.reserve(texts.size());
  for (const std::string& text : texts) parsed.push_back(Json::parse(packer_.unpack(text)));
  return parsed;
}

bool Watcher::has(const ObjectName& group) const {
  const Scope* scope = scope_of(group.namespace_name);
  const std::scoped_lock lock(mutex_);
  return scope != nullptr && scope->store.groups.contains(group);
}

std::string Watcher::pack(Json& object) {
  Json& metadata = object["metadata"];
  Json applied;
  for (Json& entry : metadata["managedFields"]) {
    if (text_at(entry, "manager") == kFieldManager && text_at(entry, "operation") == "Apply") {
      applied.push_back(std::move(entry));
    }
  }
  metadata.erase("managedFields");
  if (!applied.is_null()) metadata["managedFields"] = std::move(applied);
  // It would double the size of an app. Only statuses are written back from here, which leaves annotations alone.
  if (const auto notes = metadata.find("annotations"); notes != metadata.end() && notes->is_object()) {
    notes->erase("kubectl.kubernetes.io/last-applied-configuration");
  }
  return packer_.pack(to_text(object));
}

std::string Watcher::relist(Api& api, const Query& query, Scope& scope) {
  Store other;
  if (options_.limits) other.retention.emplace(*options_.limits);
  std::string version;
  try {
    version = api.list(query, [&](Json& object) {
      if (!keeps(object)) return;
      const ObjectName group = options_.group_of(object);
      other.put(group, name_of(object), pack(object));
    });
  } catch (const ApiError& error) {
    scope.forbidden = error.status() == ApiError::kForbidden && !query.namespace_name.empty();
    throw;
  }
  std::vector<ObjectName> changed;
  {
    const std::scoped_lock lock(mutex_);
    std::swap(scope.store, other);
    for (const auto& [group, objects] : scope.store.groups) {
      const auto before = other.groups.extract(group);
      if (before.empty() || before.mapped() != objects) changed.push_back(group);
    }
  }
  for (const auto& [group, objects] : other.groups) changed.push_back(group);
  for (const ObjectName& group : changed) options_.on_change(group);
  scope.synced = true;
  return version;
}

void Watcher::record(Scope& scope, const std::string& type, Json& object) {
  if (!keeps(object)) return;
  const ObjectName group = options_.group_of(object);
  const ObjectName name = name_of(object);
  std::string packed = pack(object);
  std::optional<ObjectName> previous;
  {
    const std::scoped_lock lock(mutex_);
    previous = scope.store.erase(name);
    if (type != "DELETED") scope.store.put(group, name, std::move(packed));
  }
  if (previous && *previous != group) options_.on_change(*previous);
  options_.on_change(group);
}

}  // namespace millrace::op

#include "worker/cli/commands/snapshot.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <thread>
#include <vector>

#include "common/base/text.h"
#include "state-backup/savepoint_store.h"
#include "worker/cli/commands/connection.h"
#include "worker/cli/commands/worker_client.h"

namespace millrace::cli {
namespace {

using nlohmann::json;

bool never() { return false; }

spec::StreamApp app_with_snapshots(const std::string& manifest) {
  const spec::Parsed parsed = spec::load_manifest(manifest, {.needs_kafka = false, .needs_topology = false});
  if (!parsed.problems.empty()) throw InvalidManifest(parsed.problems);
  if (!parsed.app.snapshots) throw UsageError(spec::printable(manifest) + " has no spec.snapshots; add it");
  return parsed.app;
}

std::string format_time(Millis time) {
  return fmt::format("{:%FT%TZ}", std::chrono::sys_seconds(std::chrono::seconds(time / 1000)));
}

// Calls `visit` with each savepoint. Returns what is wrong with those that cannot be read, or for which it throws.
std::vector<std::string> for_each_savepoint(backup::SavepointStore& store,
                                            const std::function<void(const backup::Savepoint&)>& visit) {
  std::vector<std::string> faults;
  for (const std::string& name : store.names(never)) {
    try {
      if (const auto savepoint = store.find(name, never)) visit(*savepoint);
    } catch (const backup::Error& error) {
      faults.push_back(fmt::format("savepoint {}: {}", name, error.what()));
    }
  }
  return faults;
}

// Null until the request shows.
json find_request(WorkerClient& worker, const std::string& name) {
  const json snapshots = json::parse(worker.call("GET", "/v1/snapshots"), nullptr, false);
  if (!snapshots.contains("requests")) worker.refuse_answer();
  for (const json& request : snapshots.at("requests")) {
    if (request.at("name") == name) return request;
  }
  return {};
}

void take_savepoint(WorkerClient& worker, const std::string& name, Millis timeout_ms) {
  const Millis deadline = steady_clock_ms() + timeout_ms;
  const auto fail = [&](const std::string& why) {
    throw std::runtime_error(fmt::format("savepoint {} is not taken yet, and the workers keep trying: {}", name, why));
  };
  std::string shown;
  for (bool first = true;; first = false, std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    const json request = find_request(worker, name);
    if (request.is_null()) {
      // A request can be lost while the worker rejoins, and repeating it is harmless.
      worker.call("PUT", "/v1/snapshots/" + http::url_escape(name), R"({"keep": true, "consistent": true})");
    } else if (!request.value("consistent", false)) {
      throw std::runtime_error(fmt::format(
          "{} names a snapshot that is no savepoint; choose another name, and upgrade any older workers", name));
    } else if (request.at("done") == true) {
      return print_line(fmt::format("savepoint {} {}: {} bytes, with a pause of {} ms", name,
                                    first ? "was taken before" : "is taken", request.value("bytes", 0LL),
                                    request.value("pauseMs", 0LL)));
    } else if (request.contains("error")) {
      fail(request.value("error", ""));
    } else if (request.value("progress", "") != shown) {
      print_line(shown = request.value("progress", ""));
      flush_output();
    }
    if (steady_clock_ms() > deadline) fail("--timeout has passed");
  }
}

// Returns the app's snapshots once the request is done or has failed, or the time is up; and why it is not done.
std::pair<json, std::string> await_request(WorkerClient& worker, const std::string& name, bool keep,
                                           Millis timeout_ms) {
  const Millis deadline = steady_clock_ms() + timeout_ms;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    // A request can be lost while the worker rejoins, and repeating it is harmless.
    worker.call("PUT", "/v1/snapshots/" + http::url_escape(name), json{{"keep", keep}}.dump());
    const json snapshots = json::parse(worker.call("GET", "/v1/snapshots"), nullptr, false);
    if (!snapshots.contains("requests")) worker.refuse_answer();
    for (const json& request : snapshots.at("requests")) {
      if (request.at("name") != name) continue;
      if (request.contains("consistent")) return {snapshots, name + " names a savepoint; choose another name"};
      if (request.at("done") == true || request.contains("error")) return {snapshots, request.value("error", "")};
    }
    if (steady_clock_ms() > deadline) return {snapshots, "it is not done yet; raise --timeout"};
  }
}

}  // namespace

void list_snapshots(const std::string& manifest) {
  const spec::StreamApp app = app_with_snapshots(manifest);
  const auto repository = backup::Repository::open(*app.snapshots, app.application_id);
  backup::SavepointStore savepoints(*app.snapshots, app.application_id);
  constexpr std::string_view kColumns = "{:<24} {:<23} {:<20} {:>13} {:>13}  {}";
  print_line(fmt::format(kColumns, "TASK", "SNAPSHOT", "TAKEN", "BYTES", "UPLOADED", "ASKED FOR AS"));
  for (const std::string& task : repository->tasks()) {
    const backup::Listing listing = repository->list(task, never);
    for (const backup::Manifest& snapshot : listing.snapshots) {
      print_line(fmt::format(kColumns, task, snapshot.id, format_time(snapshot.taken_at_ms), snapshot.bytes(),
                             snapshot.uploaded_bytes, fmt::join(snapshot.labels, ",")));
    }
    for (const std::string& why : listing.unreadable) warn(fmt::format("{}: {}", task, why));
  }
  const auto show = [&](const backup::Savepoint& each) {
    print_line(fmt::format(kColumns, "(all)", "savepoint", format_time(each.taken_at_ms), each.bytes(), each.bytes(),
                           each.name));
  };
  for (const std::string& fault : for_each_savepoint(savepoints, show)) warn(fault);
}

void verify_snapshots(const std::string& manifest) {
  const spec::StreamApp app = app_with_snapshots(manifest);
  const auto repository = backup::Repository::open(*app.snapshots, app.application_id);
  backup::SavepointStore savepoints(*app.snapshots, app.application_id);
  int good = 0;
  int bad = 0;
  for (const std::string& task : repository->tasks()) {
    backup::Listing listing = repository->list(task, never);
    for (const backup::Manifest& snapshot : listing.snapshots) {
      try {
        repository->verify(snapshot, never);
        print_line(fmt::format("ok   {} {}", task, snapshot.id));
        ++good;
      } catch (const backup::Error& error) {
        listing.unreadable.push_back(fmt::format("{}: {}", snapshot.id, error.what()));
      }
    }
    for (const std::string& why : listing.unreadable) print_line(fmt::format("BAD  {} {}", task, why));
    bad += static_cast<int>(listing.unreadable.size());
  }
  const auto check = [&](const backup::Savepoint& each) {
    for (const backup::SavedTask& task : each.tasks) {
      for (const backup::File& file : task.files) savepoints.get_file(each, task, file, {}, never);
    }
    print_line("ok   savepoint " + each.name);
    ++good;
  };
  for (const std::string& fault : for_each_savepoint(savepoints, check)) {
    print_line("BAD  " + fault);
    ++bad;
  }
  if (bad > 0)
    throw std::runtime_error(fmt::format("{} of {} snapshots cannot be used; take new ones", bad, good + bad));
  if (good == 0) throw std::runtime_error("there are no snapshots; check spec.snapshots.url and the applicationId");
}

void delete_savepoint(const std::string& manifest, const std::string& name, const std::string& address) {
  const spec::StreamApp app = app_with_snapshots(manifest);
  bool found = false;
  if (!address.empty()) {
    WorkerClient worker(WorkerClient::from_flag(address));
    const json request = find_request(worker, name);
    found = request.is_object() && request.value("consistent", false);
    if (found) worker.call("DELETE", "/v1/snapshots/" + http::url_escape(name));
  }
  backup::SavepointStore savepoints(*app.snapshots, app.application_id);
  savepoints.erase(name, [&](std::string_view /*attempt*/) { return found = true; }, never);
  if (!found) throw std::runtime_error(fmt::format("there is no savepoint {}; see `millrace snapshot list`", name));
  print_line("deleted savepoint " + name);
}

void take_snapshot(const std::string& address, const TakeFlags& flags) {
  const Millis timeout_ms = duration_flag("--timeout", flags.timeout);
  const bool keep = !flags.name.empty();
  const std::string name = keep ? flags.name : fmt::format("take-{}", wall_clock_ms());
  WorkerClient worker(WorkerClient::from_flag(address));
  if (flags.consistent) return take_savepoint(worker, name, timeout_ms);
  const auto [snapshots, failure] = await_request(worker, name, keep, timeout_ms);
  if (!keep) worker.call("DELETE", "/v1/snapshots/" + name);
  if (!failure.empty()) throw std::runtime_error("no snapshot was taken: " + failure);
  for (const json& task : snapshots.at("tasks")) {
    print_line(fmt::format("{} {}: {} bytes, of which {} were uploaded", task.value("id", ""),
                           task.value("snapshot", ""), task.value("bytes", 0LL), task.value("uploadedBytes", 0LL)));
  }
}

}  // namespace millrace::cli

#include "worker/cli/commands/snapshot.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "common/base/text.h"
#include "state-backup/repository.h"
#include "worker/cli/commands/connection.h"
#include "worker/cli/commands/worker_client.h"

namespace millrace::cli {
namespace {

using nlohmann::json;

bool never() { return false; }

std::unique_ptr<backup::Repository> repository_of(const std::string& manifest) {
  const spec::Parsed parsed = spec::load_manifest(manifest, {.needs_kafka = false, .needs_topology = false});
  if (!parsed.problems.empty()) throw InvalidManifest(parsed.problems);
  if (!parsed.app.snapshots) throw UsageError(spec::printable(manifest) + " has no spec.snapshots; add it");
  return backup::Repository::open(*parsed.app.snapshots, parsed.app.application_id);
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
      if (request.at("done") == true || request.contains("error")) return {snapshots, request.value("error", "")};
    }
    if (steady_clock_ms() > deadline) return {snapshots, "it is not done yet; raise --timeout"};
  }
}

}  // namespace

void list_snapshots(const std::string& manifest) {
  const auto repository = repository_of(manifest);
  constexpr std::string_view kColumns = "{:<24} {:<23} {:<20} {:>13} {:>13}  {}";
  print_line(fmt::format(kColumns, "TASK", "SNAPSHOT", "TAKEN", "BYTES", "UPLOADED", "ASKED FOR AS"));
  for (const std::string& task : repository->tasks()) {
    const backup::Listing listing = repository->list(task, never);
    for (const backup::Manifest& snapshot : listing.snapshots) {
      const std::chrono::sys_seconds taken{std::chrono::seconds(snapshot.taken_at_ms / 1000)};
      print_line(fmt::format(kColumns, task, snapshot.id, fmt::format("{:%FT%TZ}", taken), snapshot.bytes(),
                             snapshot.uploaded_bytes, fmt::join(snapshot.labels, ",")));
    }
    for (const std::string& why : listing.unreadable) warn(fmt::format("{}: {}", task, why));
  }
}

void verify_snapshots(const std::string& manifest) {
  const auto repository = repository_of(manifest);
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
  if (bad > 0)
    throw std::runtime_error(fmt::format("{} of {} snapshots cannot be used; take new ones", bad, good + bad));
  if (good == 0) throw std::runtime_error("there are no snapshots; check spec.snapshots.url and the applicationId");
}

void take_snapshot(const std::string& address, const TakeFlags& flags) {
  const Millis timeout_ms = duration_flag("--timeout", flags.timeout);
  const bool keep = !flags.name.empty();
  const std::string name = keep ? flags.name : fmt::format("take-{}", wall_clock_ms());
  WorkerClient worker(WorkerClient::from_flag(address));
  const auto [snapshots, failure] = await_request(worker, name, keep, timeout_ms);
  if (!keep) worker.call("DELETE", "/v1/snapshots/" + name);
  if (!failure.empty()) throw std::runtime_error("no snapshot was taken: " + failure);
  for (const json& task : snapshots.at("tasks")) {
    print_line(fmt::format("{} {}: {} bytes, of which {} were uploaded", task.value("id", ""),
                           task.value("snapshot", ""), task.value("bytes", 0LL), task.value("uploadedBytes", 0LL)));
  }
}

}  // namespace millrace::cli

#include "worker/cli/kubectl/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "common/base/text.h"
#include "worker/cli/commands/confirmation.h"
#include "worker/cli/commands/connection.h"
#include "worker/cli/kubectl/resources.h"

namespace millrace::cli::kubectl {
namespace {

using Stage = RequestState::Stage;

constexpr const char* kApps = "streamapps.millrace.dev";
constexpr const char* kSnapshots = "streamsnapshots.millrace.dev";
constexpr std::size_t kPodsToTry = 3;
constexpr std::chrono::seconds kPollInterval{1};

void check_name(std::string_view flag, const std::string& name) {
  constexpr std::size_t kMaxLength = 253;
  if (name.empty() || name.size() > kMaxLength || name.front() == '-' || name.front() == '.' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") != std::string::npos) {
    refuse_flag(flag, name, "cannot name a resource; use lower-case letters, digits, dots and hyphens");
  }
}

// Null if there is none.
Json get(const Kubectl& kubectl, const std::string& kind, const std::string& name) {
  const std::string text = kubectl.run({"get", kind, name, "--ignore-not-found", "--output=json"});
  return text.empty() ? Json() : Json::parse(text);
}

App find_app(const Kubectl& kubectl, const std::string& name) {
  check_name("APP", name);
  if (const Json app = get(kubectl, kApps, name); !app.is_null()) return App(app);
  std::vector<std::string> names;
  try {
    std::istringstream listed(kubectl.run({"get", kApps, "--output=jsonpath={.items[*].metadata.name}"}));
    for (std::string each; listed >> each;) names.push_back(each);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the list only improves the message.
  }
  const std::string& where = kubectl.flags().namespace_name;
  const std::vector<std::string_view> choices(names.begin(), names.end());
  throw std::runtime_error(fmt::format(
      "there is no StreamApp {} in {}; {}", name, where.empty() ? "the context's namespace" : "namespace " + where,
      choices.empty() ? "give its namespace with -n, which `kubectl get streamapps --all-namespaces` shows"
                      : spec::offer(name, choices, "apps there")));
}

Json pods_of(const Kubectl& kubectl, const App& app) {
  const std::string& selector = app.status.selector;
  if (selector.empty()) return Json::object();
  return Json::parse(kubectl.run({"get", "pods", "--selector=" + selector, "--output=json"}));
}

// A way to one of the app's workers. Any of them answers for all.
class Tunnel {
 public:
  Tunnel(const Kubectl& kubectl, const std::string& pod, const std::string& secret, std::string token)
      : pod_(pod),
        forward_(kubectl.forward_to(pod)),
        worker_({.address = forward_.address,
                 .token = std::move(token),
                 .name = "pod " + pod,
                 .if_unreachable = "try again, or see its log",
                 .if_refused = fmt::format("its token is not the one in the Secret {}; after a change to that, wait "
                                           "until the operator has replaced the pods",
                                           secret)}) {}

  [[nodiscard]] const std::string& pod() const { return pod_; }
  WorkerClient& worker() { return worker_; }

 private:
  std::string pod_;
  Forward forward_;
  WorkerClient worker_;
};

std::unique_ptr<Tunnel> open_tunnel(const Kubectl& kubectl, const std::string& app,
                                    const std::vector<std::string>& pods) {
  const std::string secret = app + "-token";
  // Without the `with`, a Secret that lacks the key would make kubectl print all that it holds.
  const std::string token = kubectl.run({"get", "secret", secret, "--ignore-not-found",
                                         "--output=go-template={{with .data.token}}{{base64decode .}}{{end}}"});
  if (token.empty()) {
    throw Unavailable(fmt::format("the Secret {} is missing or has no token; check that the operator runs", secret));
  }
  for (std::size_t tried = 1;; ++tried) {
    try {
      auto tunnel = std::make_unique<Tunnel>(kubectl, pods.at(tried - 1), secret, token);
      tunnel->worker().call("GET", "/v1/status");
      return tunnel;
    } catch (const std::runtime_error&) {
      if (tried == std::min(pods.size(), kPodsToTry)) throw;
    }
  }
}

std::unique_ptr<Tunnel> tunnel_to(const Kubectl& kubectl, const std::string& app) {
  const App resource = find_app(kubectl, app);
  const std::vector<std::string> workers = running_workers(pods_of(kubectl, resource));
  if (workers.empty()) throw std::runtime_error(why_no_workers(resource));
  return open_tunnel(kubectl, app, workers);
}

// Polls until the request has ended or time is up, printing each new message.
RequestState follow(Millis timeout_ms, const std::function<RequestState()>& look) {
  const Millis deadline = steady_clock_ms() + timeout_ms;
  for (std::string shown;; std::this_thread::sleep_for(kPollInterval)) {
    RequestState state;
    try {
      state = look();
    } catch (const Unavailable& error) {
      state.message = error.what();
    }
    if (state.stage != Stage::kWaiting || steady_clock_ms() > deadline) return state;
    if (state.message != shown) print_line(state.message);
    flush_output();
    shown = state.message;
  }
}

std::string reset_warning(const Kubectl& kubectl, const App& app, const ResetFlags& flags) {
  std::string from = flags.from == "earliest" ? "their start" : flags.from;
  if (!flags.from_snapshot.empty()) from = "savepoint " + flags.from_snapshot + ", with the state that it had there";
  std::string context = kubectl.flags().context;
  if (context.empty()) context = kubectl.run({"config", "view", "--output=jsonpath={.current-context}"});
  return fmt::format(
      "This deletes all state of {}/{}{}. The app then reads its inputs again from {}, and repeats its outputs.",
      kube::text_at(app.object, "metadata.namespace"), kube::text_at(app.object, "metadata.name"),
      context.empty() ? "" : " in context " + context, from);
}

}  // namespace

void status(const AppFlags& app, const StatusFlags& flags) {
  const Kubectl kubectl(app.cluster);
  if (flags.watch) find_app(kubectl, app.name);  // A wrong context is not worth waiting out.
  std::unique_ptr<Tunnel> tunnel;
  show_status(flags, [&] {
    const App resource = find_app(kubectl, app.name);
    const Json pods = pods_of(kubectl, resource);
    const std::vector<std::string> workers = running_workers(pods);
    // The next look gets the tunnel back only if it has worked.
    std::unique_ptr<Tunnel> open = std::move(tunnel);
    if (workers.empty()) return with_cluster_view("", resource, pods);
    if (!open || open->pod() != workers.front()) open = open_tunnel(kubectl, app.name, workers);
    const std::string fetched = fetch_status(open->worker());
    tunnel = std::move(open);
    return with_cluster_view(fetched, resource, pods);
  });
}

void query(const AppFlags& app, const QueryFlags& flags) {
  const std::string path = query_path(flags);
  print_rows(tunnel_to(Kubectl(app.cluster), app.name)->worker(), path, flags.limit);
}

void describe(const AppFlags& app, const std::string& format) {
  describe_running(tunnel_to(Kubectl(app.cluster), app.name)->worker(), format);
}

void tap(const AppFlags& app, const TapFlags& flags) {
  check_tap_flags(flags);
  cli::tap(tunnel_to(Kubectl(app.cluster), app.name)->worker(), flags);
}

void skip(const AppFlags& app, const RecordFlags& flags, const std::string& timeout) {
  const Millis timeout_ms = duration_flag("--timeout", timeout);
  const NamedRecord record = named_record(flags);
  const Kubectl kubectl(app.cluster);
  if (const auto why = why_no_skip(find_app(kubectl, app.name))) throw std::runtime_error(*why);

  const std::string request =
      fmt::format("{}/{}/{}/{}", record.topic, record.partition, record.offset, wall_clock_ms());
  kubectl.run({"annotate", kApps, app.name, "--overwrite", fmt::format("{}={}", api::kSkipAnnotation, request)});
  const RequestState outcome = follow(timeout_ms, [&] { return skip_state(find_app(kubectl, app.name), request); });
  if (outcome.stage == Stage::kWaiting) {
    throw std::runtime_error("there is no answer within --timeout, and the request stands; see the app's Events");
  }
  // A copy of the StreamApp, made without its status, would otherwise ask again.
  if (kube::annotation(find_app(kubectl, app.name).object, api::kSkipAnnotation) == request) {
    kubectl.run({"annotate", kApps, app.name, fmt::format("{}-", api::kSkipAnnotation)});
  }
  if (outcome.stage == Stage::kFailed) throw std::runtime_error(outcome.message);
  print_line(outcome.message);
}

void snapshot(const AppFlags& app, const TakeFlags& flags) {
  const Millis timeout_ms = duration_flag("--timeout", flags.timeout);
  const bool keep = !flags.name.empty() || flags.consistent;
  if (!flags.name.empty()) check_name("--keep", flags.name);
  const Kubectl kubectl(app.cluster);
  if (const auto why = why_no_snapshot(find_app(kubectl, app.name))) throw std::runtime_error(*why);

  const std::string name = flags.name.empty() ? fmt::format("{}-{}", app.name, wall_clock_ms()) : flags.name;
  Json request = {{"apiVersion", spec::kApiVersion},
                  {"kind", "StreamSnapshot"},
                  {"metadata", {{"name", name}}},
                  {"spec", {{"appName", app.name}}}};
  if (flags.consistent) request["spec"]["consistent"] = true;
  kubectl.run({"create", "--filename=-"}, request.dump());
  print_line("created StreamSnapshot " + name);
  const RequestState outcome = follow(timeout_ms, [&]() -> RequestState {
    const Json found = get(kubectl, kSnapshots, name);
    if (found.is_null()) throw std::runtime_error("someone has deleted the StreamSnapshot " + name);
    return snapshot_state(found);
  });
  if (!keep) kubectl.run({"delete", kSnapshots, name, "--ignore-not-found"});
  if (outcome.stage != Stage::kDone) {
    throw std::runtime_error(fmt::format("no snapshot was taken{}: {}{}",
                                         outcome.stage == Stage::kWaiting ? " within --timeout" : "", outcome.message,
                                         keep ? "; the request stands until you delete the StreamSnapshot" : ""));
  }
  if (flags.consistent)
    return print_line(fmt::format("savepoint {} is kept until you delete the StreamSnapshot", name));
  print_line(fmt::format(
      "every task of {} has a new snapshot, {}", app.name,
      keep ? "kept until you delete the StreamSnapshot" : "which is left to retention: the StreamSnapshot is deleted"));
}

void reset(const AppFlags& app, const ResetFlags& flags) {
  const Millis timeout_ms = duration_flag("--timeout", flags.timeout);
  start_flag("--from", flags.from);
  if (!flags.from_snapshot.empty()) check_name("--from-snapshot", flags.from_snapshot);
  const Kubectl kubectl(app.cluster);
  const App resource = find_app(kubectl, app.name);
  if (const auto why = why_no_reset(resource)) throw std::runtime_error(*why);
  if (!flags.from_snapshot.empty()) {
    const auto why = why_no_rewind(resource, flags.from_snapshot, get(kubectl, kSnapshots, flags.from_snapshot));
    if (why) throw std::runtime_error(*why);
  }
  if (!flags.yes) {
    const std::string warning = reset_warning(kubectl, resource, flags);
    if (!can_confirm()) throw UsageError(spec::printable(warning) + " With no terminal to confirm on, give --yes");
    confirm(warning, app.name);
  }

  const std::string id = fmt::format("reset-{}", wall_clock_ms());
  kubectl.run({"patch", kApps, app.name, "--type=json",
               "--patch=" + reset_patch(resource, id, flags.from, flags.from_snapshot)});
  print_line("set spec.reprocess.id to " + id);
  const RequestState outcome = follow(timeout_ms, [&] { return reset_state(find_app(kubectl, app.name), id); });
  if (outcome.stage == Stage::kFailed) throw std::runtime_error("the reset failed: " + outcome.message);
  if (outcome.stage == Stage::kWaiting) {
    throw std::runtime_error("the reset is not done within --timeout, and the operator goes on with it: " +
                             outcome.message);
  }
  print_line(app.name + " is reset");
}

}  // namespace millrace::cli::kubectl

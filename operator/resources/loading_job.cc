#include "operator/resources/loading_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "common/base/units.h"
#include "operator/resources/labels.h"
#include "operator/resources/pods.h"

namespace millrace::op {
namespace {

constexpr std::string_view kLoading = "millrace.dev/loading";  // An annotation on the pod.
constexpr const char* kFolder = "/var/lib/millrace";

}  // namespace

Json as_loading_job(Json job, const Json& app, const Version& version) {
  Json& pod = job["spec"]["template"];
  pod["metadata"]["annotations"][kLoading] = "true";
  const std::string& size = version.app.storage.size;
  pod["spec"]["volumes"].push_back({{"name", "state"}, {"emptyDir", {{"sizeLimit", size}}}});
  Json& container = pod["spec"]["containers"][0];
  container["volumeMounts"].push_back({{"name", "state"}, {"mountPath", kFolder}});
  const Json token = {{"name", token_secret_name(app)}, {"key", "token"}};
  container["env"].push_back({{"name", "MILLRACE_TOKEN"}, {"valueFrom", {{"secretKeyRef", token}}}});
  // The rest is for compactions, and for the rows of stores without a changelog.
  const std::int64_t disk_bytes = std::max<std::int64_t>(spec::parse_bytes(size).value_or(0) / 3, 1);
  Json& arguments = container["args"];
  arguments.push_back(fmt::format("--state-dir={}", kFolder));
  arguments.push_back(fmt::format("--disk-limit={}", disk_bytes));
  arguments.push_back(fmt::format("--listen=0.0.0.0:{}", kWorkerPort));
  return job;
}

std::optional<std::string> loading_address(const Json& pod) {
  // A pod on the host's network is none of ours, and its address is the node's.
  const bool runs = text_at(pod, "status.phase") == "Running" && at(pod, "spec.hostNetwork") != true;
  std::string address = text_at(pod, "status.podIP");
  if (annotation(pod, kLoading).empty() || !runs || address.empty()) return std::nullopt;
  return address;
}

}  // namespace millrace::op

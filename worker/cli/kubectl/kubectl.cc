#include "worker/cli/kubectl/kubectl.h"

#include <fmt/format.h>

#include <chrono>
#include <cstdio>
#include <functional>
#include <thread>

#include "worker/cli/commands/worker_client.h"

namespace millrace::cli::kubectl {
namespace {

constexpr Millis kTimeoutMs = 120'000;  // Time enough to log in.
constexpr Millis kQuietMs = 3000;
constexpr std::chrono::milliseconds kPause{10};
constexpr std::size_t kMaxErrorBytes = 2000;

// What a slow kubectl says is passed on, since a credential plugin may be asking the user to log in.
void await(const Child& child, const std::function<bool()>& done) {
  const Millis start = steady_clock_ms();
  for (std::size_t passed_on = 0; !done(); std::this_thread::sleep_for(kPause)) {
    const Millis waited = steady_clock_ms() - start;
    if (waited > kTimeoutMs) throw Unavailable("kubectl gave no answer in 2 minutes; try `kubectl get streamapps`");
    if (waited < kQuietMs) continue;
    const std::string errors = child.errors();
    if (errors.size() > passed_on) passed_on += std::fwrite(&errors[passed_on], 1, errors.size() - passed_on, stderr);
  }
}

// From "Forwarding from 127.0.0.1:40123 -> 8080". Empty until that much is there.
std::string forwarded_address(const std::string& output) {
  const std::size_t start = output.find("127.0.0.1:");
  const std::size_t end = output.find(" ->", start);
  return end == std::string::npos ? "" : output.substr(start, end - start);
}

}  // namespace

std::vector<std::string> Kubectl::command(const std::vector<std::string>& arguments) const {
  std::vector<std::string> command{"kubectl"};
  if (!flags_.namespace_name.empty()) command.push_back("--namespace=" + flags_.namespace_name);
  if (!flags_.context.empty()) command.push_back("--context=" + flags_.context);
  if (!flags_.kubeconfig.empty()) command.push_back("--kubeconfig=" + flags_.kubeconfig);
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

std::string Kubectl::run(const std::vector<std::string>& arguments, const std::optional<std::string>& input) const {
  Child child(command(arguments), input);
  await(child, [&] { return child.exit_status().has_value(); });
  if (const int status = child.exit_status().value_or(0); status != 0) throw_failure(status, child.errors());
  return child.output();
}

Forward Kubectl::forward_to(const std::string& pod) const {
  auto child = std::make_unique<Child>(command({"port-forward", "--address=127.0.0.1", "pod/" + pod, ":http"}));
  await(*child, [&] { return child->exit_status() || !forwarded_address(child->output()).empty(); });
  if (const std::optional<int> status = child->exit_status()) throw_failure(*status, child->errors());
  std::string address = forwarded_address(child->output());
  return {std::move(child), std::move(address)};
}

void throw_failure(int exit_status, std::string errors) {
  if (exit_status == Child::kCannotRun && errors.empty()) {
    throw std::runtime_error("kubectl cannot be run; install it, and put it on PATH");
  }
  // Warnings and retries come first, and the verdict last.
  errors.erase(errors.find_last_not_of(" .\r\n") + 1);
  const std::string said = errors.substr(errors.rfind('\n') + 1, kMaxErrorBytes);
  const auto says = [&](std::string_view words) { return said.find(words) != std::string::npos; };
  if (says("is forbidden: User")) {
    throw std::runtime_error(fmt::format(
        "no permission: {}. Ask for the role `edit` in the app's namespace, or for the rights in docs/cli.md", said));
  }
  if (says("doesn't have a resource type")) {
    throw std::runtime_error("Millrace is not installed in this cluster; check --context, or install its chart");
  }
  if (says("(AlreadyExists)")) throw std::runtime_error(said + "; choose another name, or delete that one");
  if (says("Error from server") || says("is invalid")) throw Unavailable("the cluster refuses: " + said);
  throw Unavailable(fmt::format("kubectl failed: {}; check --context and --kubeconfig, and that you are logged in",
                                said.empty() ? fmt::format("exit status {}", exit_status) : said));
}

}  // namespace millrace::cli::kubectl

#include "worker/cli/commands/status.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "worker/cli/commands/commands.h"
#include "worker/cli/commands/status_text.h"

namespace millrace::cli {
namespace {

constexpr std::chrono::seconds kWatchInterval{2};
constexpr std::string_view kClearScreen = "\x1b[H\x1b[J";

}  // namespace

std::string fetch_status(WorkerClient& worker) {
  std::string status = worker.call("GET", "/v1/app");
  if (!is_app_status(status)) worker.refuse_answer();
  if (status.ends_with('\n')) status.pop_back();
  return status;
}

void show_status(const StatusFlags& flags, const std::function<std::string()>& fetch) {
  const bool as_text = flags.output == "text";
  const auto look = [&] { return as_text ? status_text(fetch()) : fetch() + "\n"; };
  if (!flags.watch) return print(look());

  const bool redraws = as_text && ::isatty(STDOUT_FILENO) == 1;
  for (std::string shown;; std::this_thread::sleep_for(kWatchInterval)) {
    std::string status;
    std::string trouble;
    try {
      status = look();
    } catch (const Unavailable& error) {
      trouble = error.what();
    }
    if (status + trouble == shown) continue;
    shown = status + trouble;
    if (redraws) print(kClearScreen);
    print(status);
    if (as_text && !redraws && !status.empty()) print("\n");
    flush_output();
    if (!trouble.empty()) warn(trouble);
  }
}

}  // namespace millrace::cli

#include "worker/cli/commands/tap.h"

#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <random>
#include <set>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>

#include "common/base/log.h"
#include "common/base/text.h"
#include "worker/cli/commands/connection.h"
#include "worker/server/tap.h"

namespace millrace::cli {
namespace {

using nlohmann::json;

constexpr std::chrono::milliseconds kPollInterval{200};

class TapSession {
 public:
  TapSession(WorkerClient& worker, const TapFlags& flags) : worker_(worker), flags_(flags) {}

  [[nodiscard]] std::int64_t shown() const { return shown_; }
  [[nodiscard]] std::uint64_t seen() const { return seen_; }

  void poll() {
    const json answer = ask(flags_.limit - shown_);
    if (!std::exchange(open_, true)) {
      const int workers = answer.value("workers", 1);
      log::tell(log::Level::kInfo, fmt::format("tapping {} on {} worker{}", spec::printable(answer.value("step", "")),
                                               workers, workers == 1 ? "" : "s"));
    }
    for (const json& line : answer.at("records")) print(safe_for_terminal(line.get<std::string>()) + "\n");
    flush_output();
    shown_ += std::ssize(answer.at("records"));
    seen_ += answer.value("seen", std::uint64_t{0});
    if (const std::string failure = answer.value("failure", ""); !failure.empty() && !std::exchange(failed_, true)) {
      warn("records on which the filter fails are left out: " + failure);
    }
    if (answer.value("sampled", false)) warn_once("more records pass than a tap may look at, so these are a sample");
    for (const json& problem : answer.value("problems", json::array())) warn_once(problem.get<std::string>());
  }

  void close() {
    try {
      ask(0);
    } catch (const Unavailable&) {  // NOLINT(bugprone-empty-catch): its lease runs out.
    }
  }

 private:
  json ask(std::int64_t limit) {
    const json request = {{"id", id_}, {"step", flags_.step}, {"filter", flags_.filter}, {"limit", limit}};
    json answer = json::parse(worker_.call("POST", "/v1/tap", request.dump()), nullptr, false);
    if (!answer.contains("records")) worker_.refuse_answer();
    return answer;
  }

  void warn_once(const std::string& text) {
    if (warned_.insert(text).second) warn(text);
  }

  WorkerClient& worker_;
  const TapFlags& flags_;
  std::string id_ = fmt::format("{:08x}{:08x}", std::random_device()(), std::random_device()());
  std::int64_t shown_ = 0;
  std::uint64_t seen_ = 0;
  bool open_ = false;
  bool failed_ = false;
  std::set<std::string> warned_;
};

}  // namespace

void check_tap_flags(const TapFlags& flags) {
  if (flags.limit < 1) throw UsageError("--limit must be 1 or more");
  duration_flag("--timeout", flags.timeout);
  if (spec::valid_utf8_length(flags.step) < flags.step.size()) refuse_flag("FLOW", flags.step, "is not UTF-8");
  if (spec::valid_utf8_length(flags.filter) < flags.filter.size())
    refuse_flag("--filter", flags.filter, "is not UTF-8");
  try {
    server::tap_renderer(flags.filter);
  } catch (const std::invalid_argument& error) {
    throw UsageError(spec::printable(error.what()));
  }
}

void tap(WorkerClient& worker, const TapFlags& flags) {
  const Millis deadline = steady_clock_ms() + duration_flag("--timeout", flags.timeout);
  TapSession session(worker, flags);
  for (session.poll(); session.shown() < flags.limit && steady_clock_ms() < deadline; session.poll()) {
    std::this_thread::sleep_for(kPollInterval);
  }
  session.close();
  if (session.shown() == flags.limit) return;
  log::tell(log::Level::kInfo, fmt::format("after {}: {} shown, of {} looked at", spec::printable(flags.timeout),
                                           session.shown(), session.seen()));
}

std::string safe_for_terminal(std::string_view text) {
  const auto byte = [&](std::size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0U; };
  std::string safe;
  for (std::size_t at = 0; at < text.size(); ++at) {
    // U+2028 to U+202E break or reorder a line, and so do U+2066 to U+2069.
    const unsigned punctuation =
        byte(at) == 0xE2 ? 0x2000U | ((byte(at + 1) & 0x3FU) << 6U) | (byte(at + 2) & 0x3FU) : 0;
    if (byte(at) == 0x7F) {
      safe += "\\u007f";
    } else if (byte(at) == 0xC2 && byte(at + 1) >= 0x80 && byte(at + 1) < 0xA0) {
      safe += fmt::format("\\u{:04x}", byte(++at));
    } else if ((punctuation >= 0x2028 && punctuation <= 0x202E) || (punctuation >= 0x2066 && punctuation <= 0x2069)) {
      safe += fmt::format("\\u{:04x}", punctuation);
      at += 2;
    } else {
      safe += text[at];
    }
  }
  return spec::printable(safe);
}

void describe_running(WorkerClient& worker, const std::string& format) {
  const json answer = json::parse(worker.call("GET", "/v1/describe?format=" + format), nullptr, false);
  if (!answer.contains("text")) worker.refuse_answer();
  std::istringstream lines(answer.at("text").get<std::string>());
  for (std::string line; std::getline(lines, line);) print_line(line);
}

}  // namespace millrace::cli

#include "worker/cli/commands/status_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "common/base/text.h"
#include "common/base/units.h"
#include "worker/value/text.h"
#include "worker/value/time.h"

namespace millrace::cli {
namespace {

using nlohmann::json;
using Row = std::vector<std::string>;

constexpr std::size_t kBarWidth = 20;
constexpr std::size_t kGap = 2;
constexpr double kMebibyte = 1U << 20U;

std::string aligned(std::vector<Row> rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = spec::printable(row[i]);
      widths[i] = std::max(widths[i], expr::count_characters(row[i]));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      text += row[i] + std::string(widths[i] + kGap - expr::count_characters(row[i]), ' ');
    }
    text += row.back() + "\n";
  }
  return text;
}

// With a blank line before it; nothing if it has no rows.
std::string table(Row heading, std::vector<Row> rows) {
  if (rows.empty()) return "";
  rows.insert(rows.begin(), std::move(heading));
  return "\n" + aligned(std::move(rows));
}

std::int64_t count_of(const json& object, const char* field) { return object.value(field, std::int64_t{0}); }

std::string lag_of(const json& object, const char* unknown) {
  return object.contains("lag") ? std::to_string(count_of(object, "lag")) : unknown;
}

struct Copy {
  std::string task;
  std::string role;
  std::string worker;
  const json* status = nullptr;
};

std::vector<Copy> copies_of(const json& app) {
  std::vector<Copy> copies;
  for (const json& task : app.at("tasks")) {
    const auto add = [&](const char* role, const json& copy) {
      copies.push_back({task.value("id", ""), role, copy.value("worker", ""), &copy});
    };
    if (task.contains("owner")) add("owner", task.at("owner"));
    const json& standbys = task.at("standbys");
    for (const json& standby : standbys) add("standby", standby);
    if (task.contains("successor") && std::count(standbys.begin(), standbys.end(), task.at("successor")) == 0) {
      add("successor", task.at("successor"));
    }
  }
  return copies;
}

std::string summary(const json& app, const std::vector<Copy>& copies) {
  std::vector<Row> rows;
  if (app.contains("streamApp")) {
    const json& resource = app.at("streamApp");
    std::string message = resource.value("message", "");
    std::replace(message.begin(), message.end(), '\n', ' ');
    rows.push_back({"StreamApp:", resource.value("namespace", "") + "/" + resource.value("name", "")});
    rows.push_back({"State:", resource.value("reason", "") + (message.empty() ? "" : ": " + message)});
  }
  if (const std::string id = app.value("applicationId", ""); !id.empty()) rows.push_back({"Application:", id});
  std::set<std::string> clients;
  for (const json& worker : app.at("workers")) {
    if (!worker.contains("dataClient")) continue;
    const json& client = worker.at("dataClient");
    clients.insert(fmt::format("{}, since {}", client.value("name", ""), client.value("reason", "")));
  }
  for (const std::string& client : clients) rows.push_back({"Data client:", client});
  const auto running = std::count_if(copies.begin(), copies.end(), [](const Copy& copy) {
    return copy.role == "owner" && copy.status->value("state", "") == "running";
  });
  const std::size_t tasks = app.at("tasks").size();
  rows.push_back({"Tasks:", tasks == 0 ? "none running" : fmt::format("{} of {} running", running, tasks)});
  rows.push_back({"Lag:", lag_of(app, "unknown")});
  return aligned(std::move(rows));
}

std::string workers_table(const json& app, const std::vector<Copy>& copies) {
  std::vector<Row> rows;
  for (const json& worker : app.at("workers")) {
    const std::string name = worker.value("name", "");
    const auto count = [&](std::string_view role) {
      return std::to_string(std::count_if(copies.begin(), copies.end(),
                                          [&](const Copy& copy) { return copy.worker == name && copy.role == role; }));
    };
    rows.push_back({name, worker.value("state", "") + (worker.value("leader", false) ? ", leads" : ""), count("owner"),
                    count("standby"), worker.value("endpoint", "-"), worker.value("node", "-")});
  }
  return table({"WORKER", "STATE", "TASKS", "STANDBYS", "ADDRESS", "NODE"}, std::move(rows));
}

std::string standby_cell(const json& standbys) {
  std::vector<std::string> cells;
  for (const json& standby : standbys) {
    const std::string state = standby.value("state", "");
    cells.push_back(fmt::format("{} ({})", standby.value("worker", ""),
                                state == "running" ? "lag " + lag_of(standby, "-") : state));
  }
  return cells.empty() ? "-" : fmt::to_string(fmt::join(cells, ", "));
}

std::string tasks_table(const json& app) {
  std::vector<Row> rows;
  for (const json& task : app.at("tasks")) {
    const json owner = task.value("owner", json::object());
    std::string state = owner.value("state", "unassigned");
    if (task.contains("successor")) state += ", moving to " + task.at("successor").value("worker", "");
    rows.push_back({task.value("id", ""), owner.value("worker", "-"), state, lag_of(owner, "-"),
                    standby_cell(task.at("standbys"))});
  }
  return table({"TASK", "OWNER", "STATE", "LAG", "STANDBYS"}, std::move(rows));
}

std::string time_text(Millis time) {
  const Millis millis = ((time % 1000) + 1000) % 1000;
  const std::int64_t seconds = (time / 1000) - (time % 1000 < 0 ? 1 : 0);
  return expr::format_timestamp({seconds, static_cast<std::int32_t>(millis * 1'000'000)});
}

std::string watermarks_table(const std::vector<Copy>& copies) {
  std::vector<Row> rows;
  for (const Copy& copy : copies) {
    if (!copy.status->contains("watermark")) continue;
    const json& watermark = copy.status->at("watermark");
    rows.push_back({copy.task, watermark.contains("timeMs") ? time_text(count_of(watermark, "timeMs")) : "unknown",
                    watermark.value("heldBy", "-"), std::to_string(count_of(watermark, "waitingRecords"))});
  }
  return table({"TASK", "WATERMARK", "HELD BY", "WAITING"}, std::move(rows));
}

std::string drops_table(const json& app) {
  std::vector<Row> rows;
  for (const json& drop : app.value("dropped", json::array())) {
    rows.push_back({std::to_string(count_of(drop, "records")), drop.value("reason", ""), drop.value("flow", ""),
                    drop.value("step", "")});
  }
  return table({"DROPPED", "REASON", "FLOW", "STEP"}, std::move(rows));
}

std::string steps_table(const json& app) {
  std::vector<Row> rows;
  for (const json& step : app.value("steps", json::array())) {
    std::int64_t dropped = 0;
    for (const json& records : step.at("dropped")) dropped += records.get<std::int64_t>();
    rows.push_back({step.value("flow", "") + "/" + step.value("step", ""), std::to_string(count_of(step, "in")),
                    std::to_string(count_of(step, "out")), std::to_string(dropped),
                    fmt::format("{:.0f}%", 100 * step.value("cpuShare", 0.0))});
  }
  return table({"STEP", "IN", "OUT", "DROPPED", "CPU"}, std::move(rows));
}

// It rounds down, so that only what is done shows as done.
std::string bar(double done, double total) {
  const auto percent = static_cast<std::size_t>(total > 0 ? std::clamp(100 * done / total, 0.0, 100.0) : 0.0);
  const std::size_t filled = percent * kBarWidth / 100;
  return fmt::format("[{}{}] {:3}%", std::string(filled, '#'), std::string(kBarWidth - filled, '.'), percent);
}

std::string restore_cell(const json& copy) {
  if (copy.contains("snapshotBytes")) {
    const auto done = static_cast<double>(count_of(copy, "downloadedBytes"));
    const auto total = static_cast<double>(count_of(copy, "snapshotBytes"));
    return fmt::format("{}  downloading a snapshot: {:.1f} of {:.1f} MiB", bar(done, total), done / kMebibyte,
                       total / kMebibyte);
  }
  // Compaction has thinned out what is behind it, so the records there say more of the work done than its offsets.
  const auto done = static_cast<double>(count_of(copy, "restoredRecords"));
  const std::int64_t left = count_of(copy, "remainingOffsets");
  std::string text =
      fmt::format("{}  replaying the changelog: {} offsets left", bar(done, done + static_cast<double>(left)), left);
  if (copy.contains("timeLeftMs")) {
    text += ", about " + spec::format_duration((count_of(copy, "timeLeftMs") / 1000 + 1) * 1000);
  }
  return text;
}

std::string restores_table(const std::vector<Copy>& copies) {
  std::vector<Row> rows;
  for (const Copy& copy : copies) {
    if (copy.status->value("state", "") != "restoring") continue;
    rows.push_back({copy.task, copy.worker, copy.role, restore_cell(*copy.status)});
  }
  return table({"RESTORING", "WORKER", "AS", "PROGRESS"}, std::move(rows));
}

std::string notes(const json& app, const std::vector<Copy>& copies) {
  std::string text;
  const auto add = [&](const std::string& line) { text += spec::printable(line) + "\n"; };
  for (const json& worker : app.at("workers")) {
    if (worker.value("throttled", false)) {
      add(fmt::format("{}: a quota on the broker is throttling its writes", worker.value("name", "")));
    }
    if (!worker.contains("problem")) continue;
    const json& problem = worker.at("problem");
    add(fmt::format("{}: {}: {}", worker.value("name", ""), problem.value("reason", ""), problem.value("message", "")));
  }
  for (const Copy& copy : copies) {
    for (const json& call : copy.status->value("calls", json::array())) {
      if (!call.contains("outage")) continue;
      add(fmt::format("{} on {}: CallFailing: flow {}, step {}: {}", copy.task, copy.worker, call.value("flow", ""),
                      call.value("step", ""), call.value("outage", "")));
    }
  }
  for (const Copy& copy : copies) {
    if (copy.status->value("state", "") != "restoring" || !copy.status->contains("restoreNote")) continue;
    add(fmt::format("{} on {}: {}", copy.task, copy.worker, copy.status->value("restoreNote", "")));
  }
  for (const json& step : app.value("steps", json::array())) {
    for (const json& warning : step.value("missingFields", json::object())) {
      add(fmt::format("{}/{}: {}", step.value("flow", ""), step.value("step", ""), warning.get<std::string>()));
    }
  }
  return text.empty() ? "" : "\n" + text;
}

}  // namespace

bool is_app_status(std::string_view text) {
  const json app = json::parse(text, nullptr, false);
  return app.contains("applicationId") && app.contains("workers") && app.contains("tasks");
}

std::string status_text(std::string_view text) {
  const json app = json::parse(text);
  const std::vector<Copy> copies = copies_of(app);
  return summary(app, copies) + workers_table(app, copies) + tasks_table(app) + watermarks_table(copies) +
         restores_table(copies) + steps_table(app) + drops_table(app) + notes(app, copies);
}

}  // namespace millrace::cli

#include "worker/cli/commands/query.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "common/base/units.h"
#include "worker/cli/commands/connection.h"
#include "worker/server/queries.h"
#include "worker/value/json.h"
#include "worker/value/text.h"

namespace millrace::cli {
namespace {

Millis time_flag(const std::string& flag, const std::string& text) {
  std::optional<Millis> time = expr::parse_number<Millis>(text);
  if (!time) time = spec::parse_time(text);
  if (!time) {
    refuse_flag(flag, text,
                "is not a time; write one such as 2025-03-01T12:00:00Z, or milliseconds since the epoch" +
                    (flag == "--as-of" ? "" : fmt::format(". For a key, use {}-key", flag)));
  }
  return *time;
}

}  // namespace

std::string query_path(const QueryFlags& flags) {
  if (flags.store.empty()) throw UsageError("give the name of a store");
  if (flags.key && (flags.from_key || flags.to_key)) {
    throw UsageError("--from-key and --to-key are for a range; leave them or KEY out");
  }
  if (flags.as_of && !flags.key) throw UsageError("--as-of is for one row; give its KEY");
  if (flags.limit.value_or(1) < 1) throw UsageError("--limit must be 1 or more; leave it out for all rows");
  std::string path = fmt::format("/v1/stores/{}/{}?stale={}", http::url_escape(flags.store),
                                 flags.key ? "keys/" + http::url_escape(*flags.key) : "range", flags.stale);
  if (flags.from_key) path += "&fromKey=" + http::url_escape(*flags.from_key);
  if (flags.to_key) path += "&toKey=" + http::url_escape(*flags.to_key);
  if (flags.from) path += fmt::format("&from={}", time_flag("--from", *flags.from));
  if (flags.to) path += fmt::format("&to={}", time_flag("--to", *flags.to));
  if (flags.as_of) path += fmt::format("&asOf={}", time_flag("--as-of", *flags.as_of));
  return path;
}

void print_rows(WorkerClient& worker, const std::string& path, std::optional<std::int64_t> limit) {
  constexpr auto kPageRows = static_cast<std::int64_t>(server::Query::kMaxLimit);
  std::int64_t wanted = limit.value_or(std::numeric_limits<std::int64_t>::max());
  std::int64_t lag = 0;
  for (std::string after; wanted > 0;) {
    const std::string body = worker.call("GET", fmt::format("{}&limit={}{}", path, std::min(wanted, kPageRows), after));
    // Rows pass through as text, so that no number loses a digit.
    const expr::Value page = expr::Value::borrowed_json(body);
    if (const expr::Value behind = page.field("lag").resolved(); behind.is(expr::Kind::kInt)) {
      lag = std::max(lag, behind.as_int());
    }
    const expr::Value rows = page.field("rows").resolved();
    if (!rows.is(expr::Kind::kList)) {
      // A key of a store without windows has one row, which comes by itself.
      if (page.field("timestamp").is_null()) worker.refuse_answer();
      print(body);
      break;
    }
    for (const expr::Value& row : rows.items()) print(expr::to_json_line(row) + "\n");
    flush_output();
    wanted -= std::ssize(rows.items());
    const expr::Value next = page.field("next").resolved();
    if (!next.is(expr::Kind::kString)) break;
    after = "&after=" + http::url_escape(next.text());
  }
  if (lag > 0) warn(fmt::format("a standby answered, which was up to {} changelog offsets behind", lag));
}

}  // namespace millrace::cli

#include "worker/runtime/commit/commit_stamp.h"

#include <fmt/format.h>

#include <stdexcept>

#include "worker/engine/number_text.h"

// Numbers are in base 36.
//
//   stamp     " lastcommitat <version> <number>", then " <id> <age> <needed from>" for each changelog. The age is
//             -1, or twice the distance to `written_in` plus 1 for a tombstone. `needed from` is -1 if unknown. The
//             first word is a number too, so that version 1 of the progress reads all this as steps that the app lacks.
//   header    " <version>", " <id> <offset>" for each input, ";", the progress with its stamp.
//   history   " <version> <offset> <began at>", then the last header if that is known: behind "?" if it is
//             unconfirmed, and else behind ";".
namespace millrace::runtime {
namespace {

using topology::append_numbers;

constexpr std::string_view kStampMark = " lastcommitat";
constexpr std::int64_t kVersion = 1;
constexpr std::int64_t kUnknown = -1;

std::int64_t take(std::string_view& rest) {
  if (const auto number = topology::take_number(rest)) return *number;
  throw std::runtime_error(fmt::format("the record of a commit is damaged at {:?}", rest.substr(0, 100)));
}

}  // namespace

std::string add_stamp(std::string progress, const CommitStamp& stamp) {
  progress += kStampMark;
  append_numbers(progress, {kVersion, stamp.number});
  for (const auto& [id, mark] : stamp.changelogs) {
    const std::int64_t age = (2 * (stamp.number - mark.written_in)) + (mark.on_tombstone ? 1 : 0);
    append_numbers(progress, {id, mark.written_in == 0 ? kUnknown : age, mark.needed_from.value_or(kUnknown)});
  }
  return progress;
}

std::string_view without_stamp(std::string_view progress) { return progress.substr(0, progress.find(kStampMark)); }

std::optional<CommitStamp> stamp_in(std::string_view progress) {
  const std::size_t start = progress.find(kStampMark);
  if (start == std::string_view::npos) return std::nullopt;
  std::string_view rest = progress.substr(start + kStampMark.size());
  if (take(rest) != kVersion) return std::nullopt;
  CommitStamp stamp{.number = take(rest)};
  while (!rest.empty()) {
    ChangelogMark& mark = stamp.changelogs[static_cast<std::uint32_t>(take(rest))];
    if (const std::int64_t age = take(rest); age >= 0) mark = {stamp.number - (age / 2), age % 2 == 1};
    if (const std::int64_t needed_from = take(rest); needed_from >= 0) mark.needed_from = needed_from;
  }
  return stamp;
}

std::string encode_header(const CommitHeader& header) {
  std::string text;
  append_numbers(text, {kVersion});
  for (const auto& [id, offset] : header.offsets) append_numbers(text, {id, offset});
  return text + ";" + header.progress;
}

std::optional<CommitHeader> decode_header(std::string_view text) {
  if (text.empty() || take(text) != kVersion) return std::nullopt;
  CommitHeader header;
  while (!text.starts_with(';')) {
    const auto id = static_cast<std::uint32_t>(take(text));
    header.offsets[id] = take(text);
  }
  header.progress = text.substr(1);
  return header;
}

std::string encode_history(const CopyHistory& history, std::int64_t offset) {
  std::string text;
  append_numbers(text, {kVersion, offset, history.began_at});
  return history.last_header ? text + (history.unconfirmed ? "?" : ";") + *history.last_header : text;
}

CopyHistory decode_history(std::string_view text, std::int64_t offset) {
  if (text.empty() || take(text) != kVersion) return {};
  const bool current = take(text) == offset;
  CopyHistory history{.began_at = take(text)};
  if (!current || text.empty()) return history;
  history.unconfirmed = text.starts_with('?');
  history.last_header = text.substr(1);
  return history;
}

}  // namespace millrace::runtime

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

// What a stateful task writes beside its offsets and into its changelogs, so that its next owner can tell whether both
// are of one commit. Topics go by `topology::progress_id`: a changelog by that of its topic id, an input by its name's.
// Text in a later version reads as absent. Damaged text throws std::runtime_error.
namespace millrace::runtime {

// Commits are numbered by the wall clock in milliseconds, and a task's numbers only rise.
using CommitNumber = std::int64_t;

struct ChangelogMark {
  CommitNumber written_in = 0;              // The last commit whose header the changelog has; 0 if that is not known.
  bool on_tombstone = false;                // That header is on a tombstone, which compaction removes in the end.
  std::optional<std::int64_t> needed_from;  // No live state lies before this offset.
  bool operator==(const ChangelogMark&) const = default;
};

struct CommitStamp {
  CommitNumber number = 0;
  std::map<std::uint32_t, ChangelogMark> changelogs;
  bool operator==(const CommitStamp&) const = default;
};

// Appends the stamp to an encoded topology::EventTimeProgress, in a form that readers without stamps pass over.
std::string add_stamp(std::string progress, const CommitStamp& stamp);
std::string_view without_stamp(std::string_view progress);
std::optional<CommitStamp> stamp_in(std::string_view progress);

// The header on a store's last changelog record in each commit. It repeats what the commit gave the group.
inline constexpr std::string_view kCommitHeader = "millrace.commit";
struct CommitHeader {
  std::map<std::uint32_t, std::int64_t> offsets;
  std::string progress;  // With its stamp.
  bool operator==(const CommitHeader&) const = default;
};
std::string encode_header(const CommitHeader& header);
std::optional<CommitHeader> decode_header(std::string_view text);

// What a copy of a store remembers of its changelog, in StorePosition::partitions.
struct CopyHistory {
  std::int64_t began_at = 0;  // Where the changelog started when the copy was empty.
  // Encoded, or empty if there has been none. Unknown if a program that ignores headers has moved the copy on.
  std::optional<std::string> last_header;
  // The copy's owner wrote that header, as its last record. Whether the broker kept it shows only by reading it back.
  bool unconfirmed = false;
  bool operator==(const CopyHistory&) const = default;
};
// `offset` is the copy's position.
std::string encode_history(const CopyHistory& history, std::int64_t offset);
CopyHistory decode_history(std::string_view text, std::int64_t offset);

}  // namespace millrace::runtime

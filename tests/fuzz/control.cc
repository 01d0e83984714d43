// An input is what one worker leaves for another: a control record, as its key, a newline and its value. It is also
// read as the metadata of committed offsets, and as the messages of a query.
#include <stdexcept>

#include "tests/fuzz/target.h"
#include "worker/assignment/control_record.h"
#include "worker/engine/progress.h"
#include "worker/server/query_wire.h"

namespace millrace::fuzz {
namespace {

using assignment::ControlRecord;
using assignment::ControlState;

std::vector<ControlRecord> records_of(const ControlState& state) {
  std::vector<ControlRecord> records{assignment_record(state.assignment), app_record(*state.app)};
  for (const auto& [worker, report] : state.reports) records.push_back(report_record(worker, report));
  for (const auto& [task, checkpoint] : state.checkpoints) records.push_back(checkpoint_record(task, checkpoint));
  for (const auto& [task, note] : state.snapshots) records.push_back(snapshot_record(task, note));
  for (const auto& [name, request] : state.snapshot_requests) {
    records.push_back(assignment::request_record(name, request));
  }
  return records;
}

bool same(const ControlState& a, const ControlState& b) {
  return a.assignment == b.assignment && *a.app == *b.app && a.reports == b.reports && a.checkpoints == b.checkpoints &&
         a.snapshots.size() == b.snapshots.size() && a.snapshot_requests.size() == b.snapshot_requests.size();
}

void read_as_control_record(std::string_view input) {
  const std::size_t cut = input.find('\n');
  const NullableBytes value = cut < input.size() ? NullableBytes(input.substr(cut + 1)) : std::nullopt;
  ControlState state;
  if (!accepts<assignment::UnreadableControlRecord>([&] { apply_record(input.substr(0, cut), value, state); })) {
    require(same(state, {}), "an unreadable record changes nothing");
    return;
  }
  if (same(state, {})) return;
  ControlState copy;
  for (const ControlRecord& record : records_of(state)) apply_record(record.key, record.value, copy);
  require(same(state, copy), "a control record reads back");
}

void read_as_progress(std::string_view input) {
  std::string text;
  if (!accepts<std::runtime_error>([&] { text = encode_progress(topology::decode_progress(input)); })) return;
  require(encode_progress(topology::decode_progress(text)) == text, "progress reads back");
}

template <typename Decode>
void read_as_query_message(std::string_view input, const Decode& decode) {
  std::string bytes;
  if (!accepts<server::BadQuery>([&] { bytes = server::encode(decode(input)); })) return;
  require(server::encode(decode(bytes)) == bytes, "a query's message reads back");
}

}  // namespace
}  // namespace millrace::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fuzz = millrace::fuzz;
  const std::string_view input = fuzz::text_of(data, size);
  fuzz::read_as_control_record(input);
  fuzz::read_as_progress(input);
  fuzz::read_as_query_message(input, millrace::server::decode_request);
  fuzz::read_as_query_message(input, millrace::server::decode_answer);
  fuzz::read_as_query_message(input, millrace::server::decode_page_token);
  return 0;
}

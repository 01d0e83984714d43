#include "worker/ordering/reorder_buffer.h"

#include <algorithm>
#include <cstring>

// A record is a Prefix, its key, its value and its headers. A header is its name and its value, each behind its size.
namespace millrace::ordering {
namespace {

constexpr std::size_t kMaxRunsOnDisk = 16;
constexpr std::size_t kReadBytes = 4096;
constexpr std::size_t kWriteBytes = 65'536;
constexpr std::int32_t kNull = -1;

struct Prefix {
  Place place;
  Millis timestamp = 0;
  std::int32_t key = kNull;
  std::int32_t value = kNull;
  std::size_t bytes = 0;  // Of the whole record.
};

std::int32_t size_of(NullableBytes bytes) { return bytes ? static_cast<std::int32_t>(bytes->size()) : kNull; }

NullableBytes take(std::string_view& rest, std::int32_t size) {
  if (size == kNull) return std::nullopt;
  const std::string_view taken = rest.substr(0, static_cast<std::size_t>(size));
  rest.remove_prefix(taken.size());
  return taken;
}

void append_sized(std::string& out, NullableBytes bytes) {
  append_big_endian(out, size_of(bytes));
  out += bytes.value_or("");
}

NullableBytes take_sized(std::string_view& rest) {
  const auto size = read_big_endian<std::int32_t>(rest);
  rest.remove_prefix(sizeof(size));
  return take(rest, size);
}

constexpr auto kLater = [](const auto& one, const auto& other) { return other.place < one.place; };

}  // namespace

// Records in the order of their places.
class ReorderBuffer::Run {
 public:
  Run(std::string bytes, std::int64_t lowest) : lowest_offset(lowest), bytes_(std::move(bytes)) { read_prefix(); }
  // Of the file from `from` to its present end.
  Run(const ScratchFile& file, std::int64_t from, std::int64_t lowest)
      : lowest_offset(lowest), file_(&file), start_(from), unread_(from), end_(file.size()) {
    read_prefix();
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    if (on_disk()) file_->discard(start_, end_);
  }

  [[nodiscard]] bool on_disk() const { return file_ != nullptr; }
  [[nodiscard]] std::int64_t bytes_on_disk() const { return end_ - unread_; }
  [[nodiscard]] std::size_t memory_bytes() const { return on_disk() ? 0 : sizeof(Run) + bytes_.capacity(); }
  [[nodiscard]] const Prefix& prefix() const { return prefix_; }
  std::string_view record() { return load(prefix_.bytes); }

  // Says whether there is another record.
  bool advance() {
    at_ += record().size();
    if (at_ == bytes_.size() && unread_ == end_) return false;
    read_prefix();
    return true;
  }

  const std::int64_t lowest_offset;

 private:
  void read_prefix() { std::memcpy(&prefix_, load(sizeof(Prefix)).data(), sizeof(Prefix)); }

  std::string_view load(std::size_t size) {
    if (bytes_.size() - at_ < size) {
      const std::size_t more =
          std::min(std::max(size - (bytes_.size() - at_), kReadBytes), static_cast<std::size_t>(bytes_on_disk()));
      std::string next;  // A new one, so that a large record's memory does not stay.
      next.reserve(bytes_.size() - at_ + more);
      next.append(bytes_, std::exchange(at_, 0));
      file_->read(unread_, more, next);
      unread_ += static_cast<std::int64_t>(more);
      bytes_.swap(next);
    }
    return {bytes_.data() + at_, size};
  }

  std::string bytes_;
  std::size_t at_ = 0;
  Prefix prefix_;
  const ScratchFile* file_ = nullptr;
  std::int64_t start_ = 0;
  std::int64_t unread_ = 0;
  std::int64_t end_ = 0;
};

ReorderBuffer::ReorderBuffer(std::filesystem::path scratch_folder) : scratch_folder_(std::move(scratch_folder)) {}
ReorderBuffer::~ReorderBuffer() = default;

void ReorderBuffer::add(Millis time, const InputRecord& record) {
  const std::size_t at = added_bytes_.size();
  added_bytes_.append(sizeof(Prefix), '\0').append(record.key.value_or("")).append(record.value.value_or(""));
  if (record.headers != nullptr) {
    for (const HeaderView& header : record.headers->headers()) {
      append_sized(added_bytes_, header.name);
      append_sized(added_bytes_, header.value);
    }
  }
  const Prefix prefix{
      {time, record.offset}, record.timestamp, size_of(record.key), size_of(record.value), added_bytes_.size() - at};
  std::memcpy(&added_bytes_[at], &prefix, sizeof(prefix));
  added_.push_back({prefix.place, at, prefix.bytes});
}

void ReorderBuffer::seal() {
  if (added_.empty()) return;
  const std::int64_t lowest = added_.front().place.offset;
  if (!std::ranges::is_sorted(added_, {}, &Added::place)) std::ranges::sort(added_, {}, &Added::place);
  std::string sorted;
  sorted.reserve(added_bytes_.size());
  for (const Added& record : added_) sorted.append(added_bytes_, record.at, record.bytes);
  auto run = std::make_unique<Run>(std::move(sorted), lowest);
  size_ += added_.size();
  memory_bytes_ += run->memory_bytes();
  push(runs_, std::move(run));
  // Hundreds of tasks must not each keep room for a batch.
  std::string().swap(added_bytes_);
  added_ = std::vector<Added>();
}

void ReorderBuffer::push(std::vector<Head>& heap, std::unique_ptr<Run> run) {
  const Place place = run->prefix().place;
  heap.push_back({place, std::move(run)});
  std::ranges::push_heap(heap, kLater);
}

void ReorderBuffer::pop_from(std::vector<Head>& heap) {
  Head& top = heap.front();
  if (!top.run->advance()) {
    memory_bytes_ -= top.run->memory_bytes();
    std::ranges::pop_heap(heap, kLater);
    heap.pop_back();
    return;
  }
  top.place = top.run->prefix().place;
  for (std::size_t at = 0, child = 1; child < heap.size(); at = child, child = (2 * child) + 1) {
    if (child + 1 < heap.size() && heap[child + 1].place < heap[child].place) ++child;
    if (heap[at].place < heap[child].place) break;
    std::swap(heap[at], heap[child]);
  }
}

const InputRecord& ReorderBuffer::first() {
  Run& run = *runs_.front().run;
  const Prefix& prefix = run.prefix();
  packed_headers_ = run.record().substr(sizeof(Prefix));
  first_ = {take(packed_headers_, prefix.key), take(packed_headers_, prefix.value), prefix.timestamp,
            prefix.place.offset};
  if (!packed_headers_.empty()) first_.headers = this;
  return first_;
}

std::span<const HeaderView> ReorderBuffer::headers() {
  headers_.clear();
  for (std::string_view rest = packed_headers_; !rest.empty();)
    headers_.push_back({take_sized(rest).value_or(""), take_sized(rest)});
  return headers_;
}

void ReorderBuffer::pop() {
  pop_from(runs_);
  --size_;
  if (runs_.empty()) file_.reset();
}

std::int64_t ReorderBuffer::lowest_offset() const {
  return std::ranges::min_element(runs_, {}, [](const Head& head) { return head.run->lowest_offset; })
      ->run->lowest_offset;
}

// Those in memory and, where too many are on disk, the shorter half of those: so each record is written only a few
// times.
std::vector<ReorderBuffer::Head> ReorderBuffer::take_runs_to_merge() {
  const auto in_memory = std::ranges::partition(runs_, [](const Head& head) { return head.run->on_disk(); }).begin();
  auto first = in_memory;
  if (std::cmp_greater_equal(in_memory - runs_.begin(), kMaxRunsOnDisk)) {
    std::ranges::sort(runs_.begin(), in_memory, std::greater(),
                      [](const Head& head) { return head.run->bytes_on_disk(); });
    first = runs_.begin() + kMaxRunsOnDisk / 2;
  }
  std::vector<Head> taken(std::make_move_iterator(first), std::make_move_iterator(runs_.end()));
  runs_.erase(first, runs_.end());
  std::ranges::make_heap(runs_, kLater);
  std::ranges::make_heap(taken, kLater);
  return taken;
}

void ReorderBuffer::spill() {
  if (memory_bytes_ == 0) return;
  if (!file_) file_.emplace(scratch_folder_);
  const std::int64_t from = file_->size();
  std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
  std::string pending;
  for (std::vector<Head> merged = take_runs_to_merge(); !merged.empty(); pop_from(merged)) {
    lowest = std::min(lowest, merged.front().place.offset);
    pending += merged.front().run->record();
    if (pending.size() < kWriteBytes) continue;
    file_->append(pending);
    pending.clear();
  }
  file_->append(pending);
  push(runs_, std::make_unique<Run>(*file_, from, lowest));
}

}  // namespace millrace::ordering

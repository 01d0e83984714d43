#include "tests/unit/processors/rig.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <utility>

#include "worker/state/buffer/store_reader.h"

namespace millrace::processors {
namespace {

std::string text_of(const serde::FormatPtr& format, const Value& value) {
  std::string scratch;
  return std::string(serde::encode(*format, value, scratch).value_or("null"));
}

std::string text_of(const Record& record) {
  std::string text = text_of(serde::string_format(), record.key);
  if (record.window) text += fmt::format("[{},{}]", record.window->start, record.window->end);
  text += fmt::format(" {} @{}", text_of(serde::json_format(), record.value), record.timestamp);
  if (!record.old_value.is_null()) text += " was " + text_of(serde::json_format(), record.old_value);
  for (const auto& [name, value] : record.header_list()) text += fmt::format(" {}={}", name, value.value_or("null"));
  return text;
}

class Writer final : public state::ChangelogWriter {
 public:
  explicit Writer(std::function<void(std::size_t, const state::ChangelogRecord&)> keep) : keep_(std::move(keep)) {}
  void write(std::size_t store, const state::ChangelogRecord& record) override { keep_(store, record); }

 private:
  std::function<void(std::size_t, const state::ChangelogRecord&)> keep_;
};

}  // namespace

class Rig::Node final : public Context {
 public:
  Node(Rig& rig, std::size_t index) : rig_(rig), index_(index) {}

  void forward(const Record& record) override { rig_.deliver(index_ + 1, record, false); }
  void forward_to(std::size_t /*branch*/, const Record& record) override { forward(record); }
  void forward_late(const Record& record) override { rig_.late.push_back(text_of(record)); }
  void count_drop(Drop reason) override { ++rig_.drops[reason]; }
  void fail(const Record& /*record*/, const expr::ValueError& error) override {
    rig_.failures.emplace_back(error.what());
  }
  StoreLocation store(std::string_view name) override {
    return {rig_.state_.get(), rig_.store_index(name), false, rig_.options_.max_entry_bytes};
  }
  SavedTimes& times() override { return rig_.times_[index_]; }
  Millis& order_time() override { return rig_.order_time; }
  [[nodiscard]] bool takes_early_records() const override { return rig_.options_.takes_early_records; }
  [[nodiscard]] int partition() const override { return 0; }
  [[nodiscard]] bool merges_updates() const override { return rig_.options_.merges_updates; }
  [[nodiscard]] bool feeds_subtraction() const override { return rig_.options_.feeds_subtraction; }
  [[nodiscard]] std::size_t slice_size() const override { return rig_.options_.slice_size; }
  void request_resume() override { wants_resume = true; }

  std::unique_ptr<Processor> processor;
  bool wants_resume = false;

 private:
  Rig& rig_;
  std::size_t index_;
};

Rig::Rig(std::vector<Factory> steps, const std::vector<StoreSpec>& stores, RigOptions options)
    : steps_(std::move(steps)), options_(options), times_(steps_.size()), changelogs_(stores.size()) {
  for (const StoreSpec& store : stores) definitions_.push_back(store.definition);
  open();
}

Rig::~Rig() = default;

void Rig::open() {
  nodes_.clear();
  state_ = state::TaskState::in_memory(definitions_);
  for (std::size_t store = 0; store < changelogs_.size(); ++store) {
    std::vector<state::ChangelogRecord> records;
    for (const auto& [key, change] : changelogs_[store]) records.push_back({key, change.value, change.timestamp});
    state_->restore(store, records, {});
  }
  for (const Factory& step : steps_) {
    nodes_.push_back(std::make_unique<Node>(*this, nodes_.size()));
    nodes_.back()->processor = step(*nodes_.back());
  }
}

std::size_t Rig::store_index(std::string_view name) const {
  const auto is_named = [name](const state::StoreDefinition& store) { return store.name == name; };
  return static_cast<std::size_t>(std::find_if(definitions_.begin(), definitions_.end(), is_named) -
                                  definitions_.begin());
}

void Rig::send(const std::string& key, const std::string& value, Millis timestamp) {
  input(key, value, timestamp, false);
}

void Rig::send_right(const std::string& key, const std::string& value, Millis timestamp) {
  input(key, value, timestamp, true);
}

// The record borrows from text that is spoilt afterwards, as a consumer's buffer would be.
void Rig::input(const std::string& key, const std::string& value, Millis timestamp, bool right) {
  std::string buffer = key + value;
  const std::string_view bytes = buffer;
  OwnedHeaders owned;
  owned.assign(headers);
  deliver(right ? options_.right_input : 0,
          {.key = key.empty() ? Value() : Value::borrowed_string(bytes.substr(0, key.size())),
           .value = value == "null" ? Value() : serde::json_format()->decode(bytes.substr(key.size())),
           .timestamp = timestamp,
           .headers = &owned},
          right);
  std::fill(buffer.begin(), buffer.end(), '?');
}

void Rig::deliver(std::size_t node, const Record& record, bool right) {
  if (node == nodes_.size()) {
    output_.push_back(text_of(record));
    return;
  }
  try {
    Processor& processor = *nodes_[node]->processor;
    right ? processor.process_on(1, record) : processor.process(record);
  } catch (const expr::ValueError& error) {
    failures.emplace_back(error.what());
  }
}

void Rig::advance_time(Millis time) {
  commit();
  for (const auto& node : nodes_) node->processor->advance_time(time);
}

bool Rig::busy() const {
  return std::any_of(nodes_.begin(), nodes_.end(), [](const auto& node) { return node->wants_resume; });
}

void Rig::resume() {
  const auto last = std::find_if(nodes_.rbegin(), nodes_.rend(), [](const auto& node) { return node->wants_resume; });
  (*last)->wants_resume = false;
  (*last)->processor->resume();
}

void Rig::commit() {
  for (const auto& node : nodes_) node->processor->flush();
  Writer writer([this](std::size_t store, const state::ChangelogRecord& record) {
    if (record.key.size() + record.value.value_or("").size() > options_.max_entry_bytes) {
      throw std::length_error("too large for the changelog");
    }
    changelogs_[store][std::string(record.key)] = {std::optional<std::string>(record.value), record.timestamp};
  });
  state_->write_changelogs(writer);
  state_->apply({});
}

void Rig::restart() {
  commit();
  open();
}

int Rig::finish_with_restarts() {
  int slices = 0;
  for (restart(); busy(); restart()) {
    resume();
    ++slices;
  }
  return slices;
}

std::vector<std::string> Rig::take_output() { return std::exchange(output_, {}); }

std::size_t Rig::rows(const std::string& store) const {
  return state_->reader(store_index(store))->read({}).rows.size();
}

std::size_t Rig::live_changelog_keys(const std::string& store) const {
  const auto& changelog = changelogs_[store_index(store)];
  const auto is_live = [](const auto& entry) { return entry.second.value.has_value(); };
  return static_cast<std::size_t>(std::count_if(changelog.begin(), changelog.end(), is_live));
}

}  // namespace millrace::processors

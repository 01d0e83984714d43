#include "tests/fakes/memory_disk.h"

#include <utility>

#include "worker/assignment/control_record.h"
#include "worker/state/engines/memory_engine.h"

namespace millrace::fakes {
namespace {

using state::ByteStore;

class JournalledStore final : public ByteStore {
 public:
  explicit JournalledStore(MemoryDisk::Journal& journal) : journal_(journal) {
    for (const auto& write : journal.writes) write(*data_);
    data_->commit();
  }

  bool get(std::string_view key, std::string& value) const override { return data_->get(key, value); }
  void scan(std::string_view from, std::string_view to, state::Direction direction,
            const Visitor& visit) const override {
    data_->scan(from, to, direction, visit);
  }

  void put(std::string_view key, std::string_view value) override {
    write([key = std::string(key), value = std::string(value)](ByteStore& data) { data.put(key, value); });
  }
  void erase(std::string_view key) override {
    write([key = std::string(key)](ByteStore& data) { data.erase(key); });
  }
  void erase_range(std::string_view from, std::string_view to) override {
    write([from = std::string(from), to = std::string(to)](ByteStore& data) { data.erase_range(from, to); });
  }
  void commit() override {
    data_->commit();
    journal_.commits.push_back(journal_.writes.size());
  }
  void persist(bool wait) override {
    if (wait) journal_.commits = {journal_.commits.back()};
  }

 private:
  void write(std::function<void(ByteStore&)> change) { journal_.writes.emplace_back(std::move(change))(*data_); }

  MemoryDisk::Journal& journal_;
  std::unique_ptr<ByteStore> data_ = state::make_memory_engine();
};

}  // namespace

class MemoryDisk::Folder final : public runtime::StateFolder {
 public:
  explicit Folder(std::shared_ptr<Copies> copies) : StateFolder("memory"), copies_(std::move(copies)) {}

  [[nodiscard]] std::unique_ptr<state::TaskState> open(const std::filesystem::path& folder,
                                                       std::vector<state::StoreDefinition> stores) const override {
    for (state::StoreDefinition& store : stores) {
      store.open_engine = [&journal = (*copies_)[folder][store.name]](const std::string& /*folder*/) {
        return std::make_unique<JournalledStore>(journal);
      };
    }
    return state::TaskState::in_memory(std::move(stores));
  }

  void note_offset(const std::filesystem::path& /*folder*/, std::int64_t /*offset*/) const override {}

  [[nodiscard]] std::map<assignment::TaskId, std::int64_t> list_tasks() const override {
    std::map<assignment::TaskId, std::int64_t> tasks;
    for (const auto& [folder, stores] : *copies_) {
      if (const auto task = assignment::parse_task_id(folder.filename().string())) tasks[*task] = 1;
    }
    return tasks;
  }

  void remove_copy(const std::filesystem::path& folder) const override { copies_->erase(folder); }

 private:
  std::shared_ptr<Copies> copies_;
};

std::unique_ptr<runtime::StateFolder> MemoryDisk::mount() { return std::make_unique<Folder>(copies_); }

void MemoryDisk::crash(std::mt19937_64& random) {
  copies_ = std::make_shared<Copies>(*copies_);
  for (auto& [folder, stores] : *copies_) {
    for (auto& [name, journal] : stores) {
      const bool keeps_all = random() % 2 == 0;
      journal.writes.resize(keeps_all ? journal.commits.back() : journal.commits[random() % journal.commits.size()]);
      journal.commits = {journal.writes.size()};
    }
  }
}

}  // namespace millrace::fakes

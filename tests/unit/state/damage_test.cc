#include "worker/state/engines/damage.h"

#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "tests/unit/state/fixture.h"
#include "worker/state/checkpointer.h"

namespace millrace::state {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kCommits = 3;
constexpr std::size_t kKeysPerCommit = 20;

std::string content_of(const fs::path& file) {
  std::stringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

// In place, so that a database that has the file open meets it.
void flip(const fs::path& file, std::size_t at) {
  const char flipped = static_cast<char>(content_of(file).at(at) ^ (1 << (at % 8)));
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary)
      .seekp(static_cast<std::streamoff>(at))
      .put(flipped);
}

fs::path largest(const fs::path& folder, std::string_view part_of_name) {
  fs::path found;
  std::uintmax_t most = 0;
  for (const auto& file : fs::directory_iterator(folder)) {
    if (file.path().filename().string().find(part_of_name) == std::string::npos) continue;
    std::error_code removed;  // By a compaction.
    const std::uintmax_t size = file.file_size(removed);
    if (removed || size <= most) continue;
    most = size;
    found = file.path();
  }
  return found;
}

// Two stores, each flushed at three commits whose numbers are their offsets.
class Damage : public testing::Test {
 protected:
  Damage() {
    rig_.definitions.resize(2);
    rig_.reopen();
    for (std::int64_t number = 1; number <= kCommits; ++number) commit(number);
  }
  void TearDown() override { fs::remove_all(trial_); }

  void commit(std::int64_t number) {
    for (std::size_t key = 0; key < kKeysPerCommit; ++key) {
      rig_.table().put(std::to_string(number) + "/" + std::to_string(key), "value", 0);
    }
    rig_.windows().put("commit", 0, std::to_string(number), 0);
    rig_.state->apply(std::vector<StorePosition>(2, {.offset = number}));
    rig_.state->persist(true);
  }

  // Spoils a copy of the closed state. Returns the commit that it then holds, whole, or nothing if it is found damaged.
  std::optional<std::int64_t> commit_held_after(const std::function<void(const fs::path& folder)>& spoil) {
    rig_.state.reset();
    fs::remove_all(trial_);
    fs::copy(rig_.folder, trial_);
    spoil(trial_);
    try {
      const auto state = TaskState::open(rig_.resources, trial_, rig_.definitions);
      const std::int64_t number = state->position(Rig::kTable).offset;
      EXPECT_EQ(state->position(Rig::kWindows).offset, number);
      const auto rows = state->reader(Rig::kTable)->read({}).rows;
      EXPECT_EQ(rows.size(), static_cast<std::size_t>(number) * kKeysPerCommit);
      for (const Row& row : rows) {
        std::string value;
        EXPECT_TRUE(state->reader(Rig::kTable)->get(row.id.key, value));
        EXPECT_EQ(value, "value");
      }
      const auto windows = state->reader(Rig::kWindows)->read({}).rows;
      EXPECT_EQ(windows.empty() ? "0" : windows.front().value, std::to_string(number));
      return number;
    } catch (const StateDamaged&) {
      return std::nullopt;
    }
  }

  [[nodiscard]] const DamageFlag& flag() const { return rig_.state->checkpointer()->damage(); }

  Rig rig_{Kept::kInRocksDb};
  // In memory where there is a place for it, since each open syncs several files.
  const fs::path trial_ =
      (fs::exists("/dev/shm") ? "/dev/shm" : fs::temp_directory_path()) / (rig_.folder.filename().string() + "-trial");
};

TEST_F(Damage, AMissingFileShowsAtTheOpen) {
  EXPECT_EQ(commit_held_after([](const fs::path&) {}), kCommits);
  for (const char* name : {".sst", "MANIFEST", "CURRENT"}) {
    EXPECT_EQ(commit_held_after([&](const fs::path& folder) { fs::remove(largest(folder, name)); }), std::nullopt)
        << name;
  }
}

TEST_F(Damage, AManifestThatIsCutAnywhereGivesOneWholeCommitOrNone) {
  // The second time, the MANIFEST starts with a list of the files that there were.
  for (const bool reopened : {false, true}) {
    if (reopened) rig_.reopen();
    rig_.state.reset();
    const fs::path name = largest(rig_.folder, "MANIFEST").filename();
    for (std::size_t size = 0; size < fs::file_size(rig_.folder / name); size += 7) {
      SCOPED_TRACE(size);
      commit_held_after([&](const fs::path& folder) { fs::resize_file(folder / name, size); });
    }
  }
}

TEST_F(Damage, NoFlippedBitGivesWrongData) {
  rig_.state.reset();
  for (const char* part : {".sst", "MANIFEST", "CURRENT", "IDENTITY"}) {
    const fs::path name = largest(rig_.folder, part).filename();
    const std::size_t size = fs::file_size(rig_.folder / name);
    for (std::size_t at = 0; at < size; at += size < 100 ? 1 : 7) {
      SCOPED_TRACE(name.string() + " " + std::to_string(at));
      commit_held_after([&](const fs::path& folder) { flip(folder / name, at); });
    }
  }
}

TEST_F(Damage, ATableFileFailsItsCheckWhereverABitFlips) {
  rig_.state.reset();
  const fs::path file = largest(rig_.folder, ".sst");
  EXPECT_EQ(find_damage(file), std::nullopt);
  for (std::size_t at = 0; at < fs::file_size(file); ++at) {
    flip(file, at);
    EXPECT_NE(find_damage(file), std::nullopt) << at << " of " << fs::file_size(file);
    flip(file, at);
  }
}

TEST_F(Damage, AQueryThatMeetsItTellsTheOwner) {
  flip(largest(rig_.folder, ".sst"), 10);
  EXPECT_FALSE(flag().raised());
  const auto read_all = [&] {
    for (const std::size_t store : {Rig::kTable, Rig::kWindows}) std::ignore = rig_.state->reader(store)->read({});
  };
  EXPECT_THROW(read_all(), StoreUnavailable);
  EXPECT_THAT([&] { flag().throw_if_raised(); },
              testing::ThrowsMessage<StateDamaged>(testing::HasSubstr(rig_.folder.string())));
  EXPECT_THROW(std::ignore = rig_.state->checkpointer()->write(trial_), StateDamaged);
}

TEST_F(Damage, ACompactionThatMeetsItTellsTheOwner) {
  flip(largest(rig_.folder, ".sst"), 10);
  // These keys lie outside that file, so only a compaction reads it.
  try {
    for (std::int64_t number = kCommits + 1; number < 1000 && !flag().raised(); ++number) {
      for (const char* key : {"0", "9"}) rig_.table().put(key, "value", 0);
      rig_.state->apply(std::vector<StorePosition>(2, {.offset = number}));
      rig_.state->persist(true);
    }
  } catch (const StateDamaged&) {
    SUCCEED() << "the compaction has stopped the database";
  }
  EXPECT_TRUE(flag().raised());
}

TEST_F(Damage, ACheckpointBesideCompactionsIsNone) {
  for (std::int64_t number = kCommits + 1; number < 40; ++number) {
    rig_.table().put("1/0", "value", 0);
    rig_.state->apply(std::vector<StorePosition>(2, {.offset = number}));
    fs::remove_all(trial_);
    EXPECT_EQ(rig_.state->checkpointer()->write(trial_).front().offset, number);
  }
}

TEST_F(Damage, ACheckpointMeetsAMissingFile) {
  fs::remove(largest(rig_.folder, ".sst"));
  EXPECT_THROW(std::ignore = rig_.state->checkpointer()->write(rig_.folder / "copy"), StateDamaged);
  EXPECT_TRUE(flag().raised());
}

TEST_F(Damage, ACheckpointMeetsACutManifest) {
  const fs::path manifest = largest(rig_.folder, "MANIFEST");
  fs::resize_file(manifest, fs::file_size(manifest) - 30);
  EXPECT_THROW(std::ignore = rig_.state->checkpointer()->write(rig_.folder / "copy"), StateDamaged);
  EXPECT_TRUE(flag().raised());
}

// While it lives, no file can grow.
class FullDisk {
 public:
  FullDisk() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit none{0, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &none);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

TEST_F(Damage, AfterAFailedSpillReadsStayRightAndCommitsFail) {
  {
    const FullDisk full;
    EXPECT_THROW(commit(kCommits + 1), std::runtime_error);
  }
  EXPECT_EQ(rig_.state->reader(Rig::kTable)->read({}).rows.size(), (kCommits + 1) * kKeysPerCommit);
  EXPECT_THROW(rig_.state->persist(true), std::runtime_error);
  EXPECT_THROW(commit(kCommits + 2), std::runtime_error);
  EXPECT_EQ(commit_held_after([](const fs::path&) {}), kCommits);
}

TEST_F(Damage, ALinkThatASpillLeftBehindIsNotWrittenThrough) {
  for (const char* name : {"spill.0", "spill.1", "spill.2"}) {
    fs::create_hard_link(largest(rig_.folder, ".sst"), rig_.folder / name);
  }
  commit(kCommits + 1);
  EXPECT_EQ(commit_held_after([](const fs::path&) {}), kCommits + 1);
}

TEST_F(Damage, AFullDiskIsNone) {
  const auto outcome_on_a_full_disk = [](const std::function<void()>& call) -> std::string {
    const FullDisk full;
    try {
      call();
      return "nothing";
    } catch (const StateDamaged&) {
      return "damage";
    } catch (const std::runtime_error&) {
      return "failure";
    }
  };
  EXPECT_EQ(outcome_on_a_full_disk([&] { commit(kCommits + 1); }), "failure");
  EXPECT_FALSE(flag().raised());
  EXPECT_EQ(outcome_on_a_full_disk([&] { rig_.reopen(); }), "failure");
  EXPECT_EQ(commit_held_after([](const fs::path&) {}), kCommits);
}

}  // namespace
}  // namespace millrace::state

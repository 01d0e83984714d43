#include <gmock/gmock.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <future>
#include <sstream>

#include "state-backup/manifest.h"
#include "state-backup/object_store.h"

namespace millrace::backup {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;
using testing::HasSubstr;

constexpr const char* kTask = "sums_0";
constexpr const char* kCluster = "production";

bool never() { return false; }
std::set<std::string> no_pins() { return {}; }
std::set<std::string> one_pin() { return {"pin"}; }

// Calls `before` with the number of each call, from 0.
class WatchedStore final : public ObjectStore {
 public:
  WatchedStore(const fs::path& root, std::function<void(int)> before)
      : store_(open_folder_store(root)), before_(std::move(before)) {}

  void put(const std::string& key, std::uint64_t bytes, const Source& source, const Cancelled& cancelled) override {
    next().put(key, bytes, source, cancelled);
  }
  void get(const std::string& key, const Sink& sink, const Cancelled& cancelled) override {
    next().get(key, sink, cancelled);
  }
  std::map<std::string, std::uint64_t> list(const std::string& folder, const Cancelled& cancelled) override {
    return next().list(folder, cancelled);
  }
  void remove(const std::string& key, const Cancelled& cancelled) override { next().remove(key, cancelled); }

 private:
  ObjectStore& next() {
    if (before_) before_(calls_++);
    return *store_;
  }

  std::unique_ptr<ObjectStore> store_;
  std::function<void(int)> before_;
  std::atomic<int> calls_ = 0;
};

class RepositoryTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  std::unique_ptr<Repository> repository(int keep = 3, std::function<void(int)> before = {}) const {
    return make_repository(std::make_shared<WatchedStore>(root_ / "store", std::move(before)), {keep});
  }

  void empty_store() const { fs::remove_all(root_ / "store"); }
  fs::path stored(const std::string& key) const { return root_ / "store" / kTask / key; }
  fs::path new_folder() { return root_ / std::to_string(++serial_); }

  Manifest upload(Repository& to, const Files& files, std::set<std::string> labels = {},
                  const char* cluster = kCluster) {
    const fs::path folder = new_folder();
    fs::create_directories(folder);
    for (const auto& [name, content] : files) std::ofstream(folder / name) << content;
    return to.upload(
        {.task = kTask, .taken_at_ms = start_ + serial_, .labels = std::move(labels), .cluster_id = cluster}, folder,
        never);
  }

  Files download(const Manifest& snapshot) {
    const fs::path folder = new_folder();
    repository()->download(snapshot, folder, never);
    Files files;
    for (const auto& entry : fs::directory_iterator(folder)) {
      std::stringstream content;
      content << std::ifstream(entry.path()).rdbuf();
      files[entry.path().filename()] = content.str();
    }
    return files;
  }

  // Newest first. Throws if one that is listed is not whole.
  std::vector<Files> contents() {
    const Listing listing = repository()->list(kTask, never);
    EXPECT_THAT(listing.unreadable, testing::IsEmpty());
    std::vector<Files> all;
    all.reserve(listing.snapshots.size());
    for (const Manifest& snapshot : listing.snapshots) all.push_back(download(snapshot));
    return all;
  }

  const Files first_ = {{"1.sst", "shared"}, {"2.sst", "old"}};
  const Files second_ = {{"1.sst", "shared"}, {"2.sst", "new"}};
  const Files unrelated_ = {{"1.sst", "other"}};

 private:
  // In memory where there is a place for it, since the store syncs each file.
  fs::path root_ = fs::path(fs::exists("/dev/shm") ? "/dev/shm" : fs::temp_directory_path()) /
                   ("millrace-backup-test-" + std::to_string(getpid()));
  Millis start_ = wall_clock_ms();
  std::atomic<int> serial_ = 0;
};

TEST_F(RepositoryTest, ReusesAFileByItsContentNotItsNameAndSize) {
  EXPECT_EQ(upload(*repository(), first_).uploaded_bytes, 9);
  EXPECT_EQ(upload(*repository(), second_).uploaded_bytes, 3);
  const Files renamed = {{"7.sst", "old"}, {"empty", ""}};
  EXPECT_EQ(upload(*repository(), renamed).uploaded_bytes, 0);
  EXPECT_EQ(contents(), (std::vector{renamed, second_, first_}));
}

TEST_F(RepositoryTest, DoesNotReuseAFileThatIsGone) {
  for (const File& file : upload(*repository(), first_).files) fs::remove(stored("files/" + file.object));
  EXPECT_EQ(download(upload(*repository(), second_)), second_);
}

TEST_F(RepositoryTest, DoesNotReuseAFileThatADownloadFoundDamaged) {
  const Manifest damaged = upload(*repository(), unrelated_);
  std::ofstream(stored("files/" + damaged.files[0].object)) << "otheR";
  EXPECT_THAT([&] { download(damaged); }, testing::ThrowsMessage<Error>(HasSubstr("checksum")));
  EXPECT_EQ(download(upload(*repository(), unrelated_)), unrelated_);
}

TEST_F(RepositoryTest, AFileThatFailsItsCheckIsInNoNewSnapshotAndIsNotHandedOut) {
  const auto checking = [&] {
    return make_repository(open_folder_store(stored("").parent_path().parent_path()), {}, [](const fs::path& file) {
      std::string content;
      std::ifstream(file) >> content;
      return content == "old" ? std::optional<std::string>("a bad block") : std::nullopt;
    });
  };
  EXPECT_THROW(upload(*checking(), first_), DamagedFile);
  EXPECT_THAT(contents(), testing::IsEmpty());

  const Manifest unchecked = upload(*repository(), first_);
  EXPECT_THAT([&] { checking()->download(unchecked, new_folder(), never); },
              testing::ThrowsMessage<Error>(HasSubstr("2.sst is damaged: a bad block")));
  EXPECT_THROW(upload(*checking(), first_), DamagedFile) << "it must not be shared either";
  checking()->download(upload(*checking(), second_), new_folder(), never);
}

TEST_F(RepositoryTest, ADownloadChecksOnlyWhatItsUploaderHasNot) {
  std::atomic<std::size_t> checks = 0;
  const auto checking = make_repository(open_folder_store(stored("").parent_path().parent_path()), {},
                                        [&](const fs::path& /*file*/) -> std::optional<std::string> {
                                          ++checks;
                                          return std::nullopt;
                                        });
  const auto checks_of_download = [&] {
    checks = 0;
    checking->download(checking->list(kTask, never).snapshots.front(), new_folder(), never);
    return checks.load();
  };
  upload(*repository(), first_);
  EXPECT_EQ(checks_of_download(), first_.size());

  checks = 0;
  EXPECT_EQ(upload(*checking, first_).uploaded_bytes, 0U);
  EXPECT_EQ(checks, first_.size()) << "also the files that it shares";
  EXPECT_EQ(checks_of_download(), 0U);
  upload(*checking, first_);
  EXPECT_EQ(checks, 0U);
}

TEST_F(RepositoryTest, FilesOfAnySizeComeBackWhole) {
  constexpr std::size_t kWrite = std::size_t{256} << 10U;
  Files files;
  for (const std::size_t size : {std::size_t{0}, kWrite - 1, kWrite, (2 * kWrite) + 1}) {
    std::string& content = files[std::to_string(size) + ".sst"];
    while (content.size() < size) content += static_cast<char>('a' + (content.size() % 23));
  }
  EXPECT_TRUE(download(upload(*repository(), files)) == files);
}

TEST_F(RepositoryTest, LeavesTheSnapshotsOfAnotherClustersAppAlone) {
  upload(*repository(), first_, {}, "staging");
  upload(*repository(), unrelated_);
  upload(*repository(), second_);
  repository(1)->collect(kTask, kCluster, no_pins, never);
  EXPECT_EQ(contents(), (std::vector{second_, first_}));
  repository()->erase(kTask, kCluster, never);
  EXPECT_EQ(contents(), std::vector{first_});
  repository()->erase(kTask, "staging", never);
  EXPECT_THAT(open_folder_store(stored(""))->list("", never), testing::IsEmpty());
}

TEST_F(RepositoryTest, KeepsTheNewestAndThePinnedAndNoOtherFiles) {
  upload(*repository(), first_, {"pin"});
  upload(*repository(), unrelated_);
  upload(*repository(), second_);
  const auto stored_files = [&] { return std::distance(fs::directory_iterator(stored("files")), {}); };
  repository(1)->collect(kTask, kCluster, one_pin, never);
  EXPECT_EQ(contents(), (std::vector{second_, first_}));
  EXPECT_EQ(stored_files(), 3);
  repository(1)->collect(kTask, kCluster, no_pins, never);
  EXPECT_EQ(contents(), std::vector{second_});
  EXPECT_EQ(stored_files(), 2);
}

TEST_F(RepositoryTest, CollectsNoFileBesideAManifestOfANewerFormat) {
  const Manifest newer = upload(*repository(), first_);
  std::ofstream(stored("manifests/" + newer.id + ".json")) << R"({"format": 2})";
  upload(*repository(), unrelated_);
  repository(1)->collect(kTask, kCluster, no_pins, never);
  EXPECT_EQ(download(newer), first_);
  EXPECT_THAT(repository()->list(kTask, never).unreadable, testing::ElementsAre(HasSubstr("newer format 2")));
}

TEST_F(RepositoryTest, DeathAtAnyCallLeavesOnlyWholeSnapshots) {
  bool died = true;
  for (int last_call = 0; died; ++last_call) {
    empty_store();
    upload(*repository(), first_);
    std::atomic<bool> dead = false;
    const auto dying = repository(1, [&](int call) {
      if (call < last_call) return;
      dead = true;
      throw Error("dead");
    });
    try {
      upload(*dying, second_);
      dying->collect(kTask, kCluster, no_pins, never);
    } catch (const Error&) {
      EXPECT_TRUE(dead);
    }
    died = dead;
    EXPECT_THAT(contents(), testing::AnyOf(std::vector{first_}, std::vector{second_, first_}, std::vector{second_}));
  }
}

// An upload that reuses a file of the only snapshot waits at one call. Another worker then replaces that snapshot and
// collects, and at one of the collection's calls the upload runs to its end. Every pair of calls is tried.
TEST_F(RepositoryTest, RetentionNeverTakesAFileThatAnUploadNeeds) {
  constexpr int kUploadCalls = 8;
  bool collection_reached_call = true;
  for (int collect_call = 0; collection_reached_call; ++collect_call) {
    collection_reached_call = false;
    for (int upload_call = 0; upload_call < kUploadCalls; ++upload_call) {
      empty_store();
      upload(*repository(), first_);
      std::promise<void> waiting;
      std::promise<void> go_on;
      const auto uploader = repository(1, [&](int call) {
        if (call != upload_call) return;
        waiting.set_value();
        go_on.get_future().wait();
      });
      auto uploading = std::async(std::launch::async, [&] { return upload(*uploader, second_, {"pin"}); });
      waiting.get_future().wait();
      upload(*repository(), unrelated_);
      bool resumed = false;
      const auto resume = [&] {
        if (!std::exchange(resumed, true)) go_on.set_value();
        uploading.wait();
      };
      repository(1, [&](int call) {
        if (call == collect_call) resume();
      })->collect(kTask, kCluster, one_pin, never);
      collection_reached_call = collection_reached_call || resumed;
      resume();
      EXPECT_EQ(download(uploading.get()), second_) << upload_call << " " << collect_call;
    }
  }
}

TEST_F(RepositoryTest, AnUploadWaitsForBandwidth) {
  // The first file uses up more than a day of it.
  const fs::path folder = new_folder();
  fs::create_directories(folder);
  for (const char* name : {"a", "b"}) std::ofstream(folder / name) << std::string(100'000, *name);
  const auto slow = make_repository(open_folder_store(stored("").parent_path().parent_path()), {3, 1});
  std::atomic<int> asked_after_first = 0;
  const auto stored_bytes = [&] {
    std::uint64_t sum = 0;
    for (const auto& [name, bytes] : open_folder_store(stored(""))->list("files/", never)) sum += bytes;
    return sum;
  };
  const auto given_up = [&] { return stored_bytes() >= 100'000 && ++asked_after_first > 10; };
  EXPECT_THROW(slow->upload({.task = kTask, .taken_at_ms = wall_clock_ms()}, folder, given_up), Error);
  EXPECT_EQ(stored_bytes(), 100'000);
}

TEST_F(RepositoryTest, RetriesWhatMayPass) {
  const auto flaky = repository(3, [](int call) {
    if (call == 0) throw Transient("busy");
  });
  EXPECT_EQ(download(upload(*flaky, first_)), first_);
}

TEST_F(RepositoryTest, NoticesADamagedFile) {
  const Manifest snapshot = upload(*repository(), unrelated_);
  const fs::path object = stored("files/" + snapshot.files[0].object);
  const auto verify = [&] { repository()->verify(snapshot, never); };
  for (const auto& [content, message] : Files{{"otheR", "checksum"}, {"oth", "cut off"}, {"other+", "longer"}}) {
    std::ofstream(object) << content;
    EXPECT_THAT(verify, testing::ThrowsMessage<Error>(HasSubstr(message)));
  }
  fs::remove(object);
  EXPECT_THAT(verify, testing::ThrowsMessage<Error>(HasSubstr("missing")));
}

// Format 1, as stored. Every later version must read it.
constexpr std::string_view kStored =
    R"({"checksum":"bc219bdebd20dafe1c87846665eeca1b","format":1,)"
    R"("snapshot":{"cluster_id":"k","files":[{"bytes":3,"checksum":"c","name":"n","object":"o"}],"id":"i","labels":["l"],"stores":)"
    R"([{"caught_up_at_ms":2,"definition":"d","name":"s","offset":1,"topic_id":"t"}],"taken_at_ms":4,"task":"a_0",)"
    R"("uploaded_bytes":5}})";

TEST(Manifest, ReadsAndWritesFormatOne) { EXPECT_EQ(encode_manifest(decode_manifest(kStored)), kStored); }

TEST(Manifest, NoticesEveryFlippedBitOfItsContent) {
  for (std::size_t bit = 0; bit < 8 * kStored.size(); ++bit) {
    std::string damaged(kStored);
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
    EXPECT_THROW(decode_manifest(damaged), Error) << damaged;
  }
}

TEST(Manifest, RefusesANumberThatDoesNotFitItsField) {
  for (const char* bytes : {"-3", "1e99", "3.5", "true"}) {
    std::string text(kStored);
    text.replace(text.find("3,\"checksum"), 1, bytes);
    EXPECT_THAT([&] { decode_manifest(text); }, testing::ThrowsMessage<Error>(HasSubstr("out of range"))) << bytes;
  }
}

TEST(Manifest, RefusesNamesThatLeaveTheFolder) {
  for (const std::string& name : std::vector<std::string>{"../x", "/etc/x", "a/b", "..", ".", "", {"a\0b", 3}}) {
    for (const File& file : {File{name, "o"}, File{"n", name}}) {
      const auto decode = [&] { decode_manifest(encode_manifest({.files = {file}})); };
      EXPECT_THAT(decode, testing::ThrowsMessage<Error>(HasSubstr("leave its folder")));
    }
  }
}

}  // namespace
}  // namespace millrace::backup

#include "state-backup/repository.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "common/api/stream_app.h"
#include "common/base/guarded.h"
#include "state-backup/manifest.h"
#include "state-backup/transfer.h"

// Kafka cannot fence an upload and the store has no locks, so uploads and collections keep clear of each other by
// order:
//
// - An object is written once, under a name that starts with its upload's id.
// - An upload first writes a draft of its manifest, and removes it after the manifest itself. It reuses an object only
//   from a snapshot that is still there after the draft was written.
// - A collection lists the files, then the manifests, the drafts, and the manifests again. Only if those are the same
//   both times does it remove the files that none of them names. Nothing can come to need such a file later.
namespace millrace::backup {
namespace {

namespace fs = std::filesystem;

constexpr int kUploadThreads = 2;
constexpr int kDownloadThreads = 2;
constexpr std::size_t kMaxSnapshotsRead = 2000;
// A draft this old is of a worker that died. One that is alive gives up at half of it, which allows for unequal clocks.
constexpr Millis kAbandonedAfterMs = 86'400'000;
constexpr std::string_view kManifests = "manifests";
constexpr std::string_view kDrafts = "uploads";
constexpr std::string_view kFiles = "files";
constexpr std::string_view kJson = ".json";

std::string key_of(const std::string& task, std::string_view folder, std::string_view name = {},
                   std::string_view suffix = {}) {
  if (!is_plain_name(task)) throw Error(fmt::format("{:?} is no task's name", task));
  return fmt::format("{}/{}/{}{}", task, folder, name, suffix);
}

std::string id_prefix(Millis time) { return fmt::format("{:014}", time); }

class StoreRepository final : public Repository {
 public:
  StoreRepository(std::shared_ptr<ObjectStore> store, const RepositoryLimits& limits, FileCheck check)
      : transfer_(std::move(store), limits.upload_bytes_per_second),
        keep_(static_cast<std::size_t>(limits.keep)),
        check_(std::move(check)) {}

  Manifest upload(Manifest draft, const fs::path& folder, const Cancelled& cancelled) override {
    draft.id = fmt::format("{}-{:08x}", id_prefix(draft.taken_at_ms), std::random_device()());
    const std::string draft_key = key_of(draft.task, kDrafts, draft.id, kJson);
    describe_files(draft, folder, cancelled);
    try {
      const std::vector<File> fresh = announce(draft, draft_key, cancelled);
      in_parallel(fresh.size(), kUploadThreads, cancelled, [&](std::size_t i, const Cancelled& given_up) {
        transfer_.put_file(key_of(draft.task, kFiles, fresh[i].object), folder / fresh[i].name, fresh[i].bytes,
                           given_up);
      });
      // Only now, so that it covers the bytes that have gone up.
      check_files(draft, fresh, folder, cancelled);
      if (wall_clock_ms() - draft.taken_at_ms > kAbandonedAfterMs / 2) {
        throw Error("the upload took more than 12 hours; raise spec.snapshots.bandwidth");
      }
      for (const File& file : fresh) draft.uploaded_bytes += file.bytes;
    } catch (const Error&) {
      remove_if_possible(draft_key, cancelled);
      throw;
    }
    // After a failure here the draft stays, since the manifest may yet arrive.
    transfer_.put_text(key_of(draft.task, kManifests, draft.id, kJson), encode_manifest(draft), cancelled);
    remove_if_possible(draft_key, cancelled);
    return draft;
  }

  std::vector<std::string> tasks() override {
    std::set<std::string> names;
    for (const auto& [key, bytes] : transfer_.list("", [] { return false; }))
      names.insert(key.substr(0, key.find('/')));
    std::erase_if(names, [](const std::string& name) { return !is_plain_name(name); });
    return {names.begin(), names.end()};
  }

  Listing list(const std::string& task, const Cancelled& cancelled) override {
    return read_all(task, kManifests, ids(task, kManifests, cancelled), cancelled).listing;
  }

  void download(const Manifest& snapshot, const fs::path& folder, const Cancelled& cancelled) override {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) throw Error(fmt::format("could not create {}: {}", folder.string(), error.message()));
    read_files(snapshot, folder, cancelled);
  }

  void verify(const Manifest& snapshot, const Cancelled& cancelled) override { read_files(snapshot, {}, cancelled); }

  void collect(const std::string& task, const std::string& cluster_id, const Pins& pins,
               const Cancelled& cancelled) override {
    remove_old_manifests(task, cluster_id, pins, cancelled);
    remove_unneeded_files(task, cancelled);
  }

  void erase(const std::string& task, const std::string& cluster_id, const Cancelled& cancelled) override {
    // Manifests first, so that a snapshot that is listed is whole.
    bool is_shared = false;
    for (const std::string_view folder : {kManifests, kDrafts}) {
      for (const Manifest& found : read_all(task, folder, ids(task, folder, cancelled), cancelled).listing.snapshots) {
        if (found.cluster_id == cluster_id) transfer_.remove(key_of(task, folder, found.id, kJson), cancelled);
        is_shared = is_shared || found.cluster_id != cluster_id;
      }
    }
    if (is_shared) return remove_unneeded_files(task, cancelled);
    for (const std::string_view folder : {kManifests, kDrafts, kFiles}) {
      for (const auto& [name, bytes] : transfer_.list(key_of(task, folder), cancelled)) {
        if (name.find('/') == std::string::npos) transfer_.remove(key_of(task, folder, name), cancelled);
      }
    }
  }

 private:
  struct Found {
    Listing listing;
    std::vector<std::string> damaged;
    bool has_newer = false;
  };
  // Tells a file on this machine from every other, including a later one of the same name.
  using FileIdentity = std::tuple<dev_t, ino_t, off_t, std::int64_t, std::int64_t>;
  using Checksums = std::map<FileIdentity, std::string>;

  void check_file(const fs::path& path) const {
    if (const auto why = check_ ? check_(path) : std::nullopt) {
      throw DamagedFile(fmt::format("file {} is damaged: {}", path.filename().string(), *why));
    }
  }

  // Of the files that have not gone up, only those whose content the task's last upload has not checked.
  void check_files(Manifest& draft, const std::vector<File>& fresh, const fs::path& folder,
                   const Cancelled& cancelled) {
    std::set<std::string> passed = (*checked_.lock())[draft.task];
    for (const File& file : fresh) passed.erase(file.checksum);
    std::set<std::string> all;
    for (const File& file : draft.files) {
      if (cancelled()) throw Error("the upload was cancelled");
      if (!passed.contains(file.checksum)) check_file(folder / file.name);
      all.insert(file.checksum);
    }
    (*checked_.lock())[draft.task] = std::move(all);
    draft.files_checked = check_ != nullptr;
  }

  // Newest first.
  std::vector<std::string> ids(const std::string& task, std::string_view folder, const Cancelled& cancelled) {
    std::vector<std::string> found;
    for (const auto& [name, bytes] : transfer_.list(key_of(task, folder), cancelled)) {
      if (name.ends_with(kJson) && is_plain_name(name)) found.push_back(name.substr(0, name.size() - kJson.size()));
    }
    if (found.size() > kMaxSnapshotsRead) {
      throw Error(fmt::format("{} holds more than {} manifests; remove some", key_of(task, folder), kMaxSnapshotsRead));
    }
    std::reverse(found.begin(), found.end());
    return found;
  }

  Found read_all(const std::string& task, std::string_view folder, const std::vector<std::string>& wanted,
                 const Cancelled& cancelled) {
    Found found;
    for (const std::string& id : wanted) {
      const auto text = transfer_.get_text(key_of(task, folder, id, kJson), kMaxManifestBytes, cancelled);
      if (!text) continue;
      try {
        Manifest manifest = decode_manifest(*text);
        if (manifest.id != id || manifest.task != task) throw Error("it is of another snapshot or task");
        found.listing.snapshots.push_back(std::move(manifest));
      } catch (const NewerFormat& error) {
        found.has_newer = true;
        found.listing.unreadable.push_back(fmt::format("manifest {}: {}", id, error.what()));
      } catch (const Error& error) {
        found.damaged.push_back(id);
        found.listing.unreadable.push_back(fmt::format("manifest {}: {}", id, error.what()));
      }
    }
    return found;
  }

  // A checkpoint's tables are links to files that never change, so each is read once, however many snapshots it is in.
  void describe_files(Manifest& draft, const fs::path& folder, const Cancelled& cancelled) {
    const Checksums known = (*checksums_.lock())[draft.task];
    Checksums now_known;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      struct stat facts{};
      if (stat(entry.path().c_str(), &facts) != 0 || !S_ISREG(facts.st_mode) || !is_plain_name(draft.id + "-" + name)) {
        throw Error("cannot put " + entry.path().string() + " in a snapshot");
      }
      const FileIdentity identity{facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtim.tv_sec,
                                  facts.st_mtim.tv_nsec};
      const std::string checksum =
          known.contains(identity) ? known.at(identity) : checksum_of_file(entry.path(), cancelled);
      if (facts.st_nlink > 1) now_known[identity] = checksum;
      draft.files.push_back({name, "", static_cast<std::uint64_t>(facts.st_size), checksum});
    }
    (*checksums_.lock())[draft.task] = std::move(now_known);
  }

  // Names each file's object, and writes the draft. Returns the files that must be uploaded.
  std::vector<File> announce(Manifest& draft, const std::string& draft_key, const Cancelled& cancelled) {
    std::vector<std::string> bases = ids(draft.task, kManifests, cancelled);
    bases.resize(std::min(bases.size(), keep_));
    const auto stored = transfer_.list(key_of(draft.task, kFiles), cancelled);
    for (;;) {
      std::map<std::string, std::string> object_by_checksum;
      for (const Manifest& base : read_all(draft.task, kManifests, bases, cancelled).listing.snapshots) {
        for (const File& file : base.files) {
          const auto object = stored.find(file.object);
          if (object != stored.end() && object->second == file.bytes)
            object_by_checksum.emplace(file.checksum, file.object);
        }
      }
      std::vector<File> fresh;
      for (File& file : draft.files) {
        const auto [object, is_new] = object_by_checksum.emplace(file.checksum, draft.id + "-" + file.name);
        file.object = object->second;
        if (is_new) fresh.push_back(file);
      }
      transfer_.put_text(draft_key, encode_manifest(draft), cancelled);
      const std::vector<std::string> left = ids(draft.task, kManifests, cancelled);
      const auto is_gone = [&](const std::string& id) { return std::find(left.begin(), left.end(), id) == left.end(); };
      if (std::erase_if(bases, is_gone) == 0) return fresh;
    }
  }

  void read_files(const Manifest& snapshot, const fs::path& folder, const Cancelled& cancelled) {
    in_parallel(snapshot.files.size(), kDownloadThreads, cancelled, [&](std::size_t i, const Cancelled& given_up) {
      const File& file = snapshot.files[i];
      const std::string key = key_of(snapshot.task, kFiles, file.object);
      if (folder.empty()) return transfer_.get_file(key, file, {}, given_up);
      fetch(key, file, folder / file.name, given_up);
      if (!snapshot.files_checked) check_file(folder / file.name);
    });
  }

  // The first mismatch may have come about on the way.
  void fetch(const std::string& key, const File& file, const fs::path& path, const Cancelled& cancelled) {
    for (bool again = false;; again = true) {
      try {
        return transfer_.get_file(key, file, path, cancelled);
      } catch (const WrongContent&) {
        if (!again) continue;
        remove_if_possible(key, cancelled);
        throw;
      }
    }
  }

  void remove_old_manifests(const std::string& task, const std::string& cluster_id, const Pins& pins,
                            const Cancelled& cancelled) {
    Found found = read_all(task, kManifests, ids(task, kManifests, cancelled), cancelled);
    std::vector<Manifest>& snapshots = found.listing.snapshots;
    std::erase_if(snapshots, [&](const Manifest& snapshot) { return snapshot.cluster_id != cluster_id; });
    if (snapshots.size() < keep_) return;
    const std::set<std::string> pinned = pins();
    for (std::size_t i = keep_; i < snapshots.size(); ++i) {
      const auto is_pinned = [&](const std::string& label) { return pinned.contains(label); };
      if (std::any_of(snapshots[i].labels.begin(), snapshots[i].labels.end(), is_pinned)) continue;
      transfer_.remove(key_of(task, kManifests, snapshots[i].id, kJson), cancelled);
    }
    for (const std::string& id : found.damaged) {
      if (id < snapshots[keep_ - 1].id) transfer_.remove(key_of(task, kManifests, id, kJson), cancelled);
    }
  }

  void remove_unneeded_files(const std::string& task, const Cancelled& cancelled) {
    auto unneeded = transfer_.list(key_of(task, kFiles), cancelled);
    const std::vector<std::string> before = ids(task, kManifests, cancelled);
    const std::vector<std::string> uploading = ids(task, kDrafts, cancelled);
    const Found drafts = read_all(task, kDrafts, uploading, cancelled);
    const Found kept = read_all(task, kManifests, before, cancelled);
    if (drafts.has_newer || kept.has_newer || ids(task, kManifests, cancelled) != before) return;

    for (const Found* found : {&drafts, &kept}) {
      for (const Manifest& manifest : found->listing.snapshots) {
        for (const File& file : manifest.files) unneeded.erase(file.object);
      }
    }
    for (const std::string& id : uploading) {
      // A file that is half written may have another name than the draft gives.
      std::erase_if(unneeded, [&](const auto& object) { return object.first.starts_with(id); });
      if (id < id_prefix(wall_clock_ms() - kAbandonedAfterMs))
        transfer_.remove(key_of(task, kDrafts, id, kJson), cancelled);
    }
    for (const auto& [object, bytes] : unneeded) transfer_.remove(key_of(task, kFiles, object), cancelled);
  }

  void remove_if_possible(const std::string& key, const Cancelled& cancelled) {
    try {
      transfer_.remove(key, cancelled);
    } catch (const Error&) {
      // A later collection or restore meets it again.
    }
  }

  Transfer transfer_;
  std::size_t keep_;
  FileCheck check_;
  Guarded<std::map<std::string, Checksums>> checksums_;            // By task, as of its last upload.
  Guarded<std::map<std::string, std::set<std::string>>> checked_;  // Likewise: the checksums of the files that passed.
};

}  // namespace

std::unique_ptr<ObjectStore> open_store(const spec::Snapshots& settings, const std::string& folder) {
  constexpr std::string_view kFile = "file://";
  const std::string url = settings.url.substr(0, settings.url.find_last_not_of('/') + 1) + "/" + folder + "/";
  if (url.starts_with("file:///")) return open_folder_store(url.substr(kFile.size()));
  const bool is_azure = url.starts_with("azure://");
  const std::size_t start = url.find("//") + 2;
  if (!(is_azure || url.starts_with("s3://")) || url[start] == '/') {
    throw std::invalid_argument(
        "spec.snapshots.url must be like s3://bucket/prefix, azure://container/prefix or file:///shared/folder");
  }
  const std::size_t slash = url.find('/', start);
  const std::string bucket = url.substr(start, slash - start);
  const std::string prefix = url.substr(slash + 1);
  if (is_azure) return open_azure_store({bucket, prefix, settings.endpoint, settings.instance_metadata});
  return open_s3_store({bucket, prefix, settings.endpoint, settings.region, settings.instance_metadata});
}

std::unique_ptr<Repository> make_repository(std::shared_ptr<ObjectStore> store, const RepositoryLimits& limits,
                                            FileCheck check) {
  return std::make_unique<StoreRepository>(std::move(store), limits, std::move(check));
}

std::unique_ptr<Repository> Repository::open(const spec::Snapshots& settings, const std::string& application_id,
                                             FileCheck check) {
  return make_repository(open_store(settings, application_id), {settings.keep, settings.bandwidth_bytes_per_second},
                         std::move(check));
}

}  // namespace millrace::backup

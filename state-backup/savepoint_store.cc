#include "state-backup/savepoint_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "common/api/stream_app.h"
#include "state-backup/manifest.h"

namespace millrace::backup {
namespace {

constexpr std::string_view kJson = ".json";

const std::string& plain(const std::string& name) {
  if (!is_plain_name(name)) throw Error(fmt::format("{:.300?} cannot name a savepoint, or a part of one", name));
  return name;
}

std::string index_folder(const std::string& name) { return fmt::format("index/{}/", plain(name)); }
std::string data_folder(const std::string& name) { return fmt::format("data/{}/", plain(name)); }

std::string index_key(const std::string& name, const std::string& attempt) {
  return fmt::format("{}{}{}", index_folder(name), plain(attempt), kJson);
}

std::string part_key(const std::string& name, const std::string& attempt, std::size_t number) {
  return fmt::format("{}{}/parts/{}{}", data_folder(name), plain(attempt), number, kJson);
}

std::string file_key(const Savepoint& savepoint, const SavedTask& task, const File& file) {
  return fmt::format("{}{}/{}/{}", data_folder(savepoint.name), plain(savepoint.attempt), plain(task.id()),
                     plain(file.object));
}

}  // namespace

// No task has that folder's name, since theirs end in a partition.
SavepointStore::SavepointStore(const spec::Snapshots& settings, const std::string& application_id)
    : SavepointStore(open_store(settings, application_id + "/savepoints"), settings.bandwidth_bytes_per_second) {}

File SavepointStore::put_file(const Savepoint& savepoint, const SavedTask& task, const std::filesystem::path& path,
                              const Cancelled& cancelled) {
  File file{path.filename(), path.filename(), std::filesystem::file_size(path), checksum_of_file(path, cancelled)};
  transfer_.put_file(file_key(savepoint, task, file), path, file.bytes, cancelled);
  return file;
}

void SavepointStore::get_file(const Savepoint& savepoint, const SavedTask& task, const File& file,
                              const std::filesystem::path& path, const Cancelled& cancelled) {
  transfer_.get_file(file_key(savepoint, task, file), file, path, cancelled);
}

void SavepointStore::put_part(const Savepoint& part, std::size_t number, const Cancelled& cancelled) {
  transfer_.put_text(part_key(part.name, part.attempt, number), encode_savepoint(part), cancelled);
}

Savepoint SavepointStore::complete(const std::string& name, const std::string& attempt, std::size_t parts,
                                   const Cancelled& cancelled) {
  Savepoint whole = read(part_key(name, attempt, 0), name, attempt, cancelled);
  for (std::size_t number = 1; number < parts; ++number) {
    Savepoint part = read(part_key(name, attempt, number), name, attempt, cancelled);
    // During a rolling change, workers may have other sinks.
    whole.topics.merge(part.topics);
    whole.read.merge(part.read);
    whole.written.merge(part.written);
    whole.written_prefixes.merge(part.written_prefixes);
    std::ranges::move(part.tasks, std::back_inserter(whole.tasks));
  }
  std::ranges::sort(whole.tasks, {}, [](const SavedTask& task) { return std::pair(task.subtopology, task.partition); });
  const std::string text = encode_savepoint(whole);
  if (text.size() >= kMaxSavepointBytes) {
    throw Error(fmt::format("the list of its tasks and files would take over {} MiB", kMaxSavepointBytes >> 20U));
  }
  transfer_.put_text(index_key(name, attempt), text, cancelled);
  return whole;
}

std::optional<Savepoint> SavepointStore::find(const std::string& name, const Cancelled& cancelled) {
  std::string attempt;
  for (const auto& [file, bytes] : transfer_.list(index_folder(name), cancelled)) {
    if (file.ends_with(kJson) && is_plain_name(file)) attempt = file.substr(0, file.size() - kJson.size());
  }
  if (attempt.empty()) return std::nullopt;
  return read(index_key(name, attempt), name, attempt, cancelled);
}

std::vector<std::string> SavepointStore::names(const Cancelled& cancelled) {
  std::set<std::string> found;
  for (const auto& [key, bytes] : transfer_.list("index/", cancelled)) {
    const std::string name = key.substr(0, key.find('/'));
    if (key.ends_with(kJson) && is_plain_name(name)) found.insert(name);
  }
  return {found.begin(), found.end()};
}

void SavepointStore::erase(const std::string& name, const std::function<bool(std::string_view)>& which,
                           const Cancelled& cancelled) {
  for (const std::string& folder : {index_folder(name), data_folder(name)}) {
    for (const auto& [key, bytes] : transfer_.list(folder, cancelled)) {
      const std::string_view attempt = std::string_view(key).substr(0, std::min(key.find('/'), key.find(kJson)));
      if (which(attempt)) transfer_.remove(folder + key, cancelled);
    }
  }
}

Savepoint SavepointStore::read(const std::string& key, const std::string& name, const std::string& attempt,
                               const Cancelled& cancelled) {
  const std::optional<std::string> text = transfer_.get_text(key, kMaxSavepointBytes, cancelled);
  try {
    if (!text) throw Error("it is missing");
    Savepoint savepoint = decode_savepoint(*text);
    if (savepoint.name != name || savepoint.attempt != attempt) throw Error("it is of another savepoint");
    return savepoint;
  } catch (const Error& error) {
    throw Error(fmt::format("savepoints/{} cannot be used: {}", key, error.what()));
  }
}

}  // namespace millrace::backup

// An input is a snapshot's manifest or a savepoint's index. A fuzzer cannot work out a checksum, so it is also read as
// the part under one.
#include <string>

#include "state-backup/checksum.h"
#include "state-backup/manifest.h"
#include "state-backup/savepoint.h"
#include "tests/fuzz/target.h"

namespace millrace::fuzz {
namespace {

bool stays_in_its_folder(const std::string& name) {
  return !name.empty() && name != "." && name != ".." && name.find_first_of("/\0", 0, 2) == std::string::npos;
}

void read_manifest(std::string_view text) {
  backup::Manifest manifest;
  if (!accepts<backup::Error>([&] { manifest = backup::decode_manifest(text); })) return;
  for (const backup::File& file : manifest.files) {
    require(stays_in_its_folder(file.name) && stays_in_its_folder(file.object), "a file stays in its folder");
  }
  const std::string written = encode_manifest(manifest);
  require(encode_manifest(backup::decode_manifest(written)) == written, "a manifest reads back");
}

void read_savepoint(std::string_view text) {
  backup::Savepoint savepoint;
  if (!accepts<backup::Error>([&] { savepoint = backup::decode_savepoint(text); })) return;
  for (const backup::SavedTask& task : savepoint.tasks) {
    require(stays_in_its_folder(task.id()), "a task stays in its folder");
    for (const backup::File& file : task.files) {
      require(stays_in_its_folder(file.name) && stays_in_its_folder(file.object), "a file stays in its folder");
    }
  }
  require(backup::decode_savepoint(encode_savepoint(savepoint)) == savepoint, "a savepoint reads back");
}

std::string with_checksum(const std::string& member, std::string_view part) {
  return R"({"format":1,"checksum":")" + backup::Checksum().add(part).finish() + R"(",")" + member + R"(":)" +
         std::string(part) + "}";
}

}  // namespace
}  // namespace millrace::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input = millrace::fuzz::text_of(data, size);
  millrace::fuzz::read_manifest(input);
  millrace::fuzz::read_manifest(millrace::fuzz::with_checksum("snapshot", input));
  millrace::fuzz::read_savepoint(millrace::fuzz::with_checksum("savepoint", input));
  return 0;
}

#include <aws/core/auth/AWSCredentialsProvider.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>
#include <fmt/format.h>

#include <future>
#include <optional>
#include <sstream>

#include "common/base/authorities.h"
#include "common/base/host.h"
#include "common/identity/aws.h"
#include "common/identity/renewing.h"
#include "state-backup/aws_sdk.h"
#include "state-backup/object_store.h"
#include "state-backup/store_secret.h"

namespace millrace::backup {
namespace {

namespace model = Aws::S3::Model;

constexpr long kConnectTimeoutMs = 2000;
constexpr long kSilenceTimeoutMs = 5000;

bool has_content(const std::string& path) {
  std::error_code error;
  return std::filesystem::file_size(path, error) > 0 && !error;
}

class KeyProvider final : public Aws::Auth::AWSCredentialsProvider {
 public:
  explicit KeyProvider(identity::AwsKeySource source) : source_(std::move(source)) {}

  // The SDK has no way to hear why there are none, so the store asks the source itself before each call.
  Aws::Auth::AWSCredentials GetAWSCredentials() override {
    try {
      const identity::AwsKeys keys = source_();
      return {keys.id, keys.secret, keys.session_token};
    } catch (const identity::LoginError&) {
      return {};
    }
  }

 private:
  identity::AwsKeySource source_;
};

Aws::S3::S3ClientConfiguration client_settings(const S3Location& location, const StoreSecret& secret) {
  Aws::Client::ClientConfigurationInitValues start;
  start.shouldDisableIMDS = true;
  Aws::S3::S3ClientConfiguration settings(start);
  if (!location.region.empty()) settings.region = location.region;
  settings.endpointOverride = location.endpoint;
  settings.useVirtualAddressing = location.endpoint.empty();
  settings.connectTimeoutMs = kConnectTimeoutMs;
  settings.requestTimeoutMs = kSilenceTimeoutMs;
  // The repository retries, since a download that starts again needs a new checksum.
  settings.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(0);
  // Snapshots have checksums of their own, and not every store that is like S3 knows the SDK's.
  settings.checksumConfig.requestChecksumCalculation = Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
  settings.checksumConfig.responseChecksumValidation = Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  settings.caFile = system_authorities_file();
  // A pod names this file whether or not its Secret has one.
  if (const std::string bundle = environment_variable("AWS_CA_BUNDLE"); has_content(bundle)) settings.caFile = bundle;
  if (const std::string own = secret.authorities_file(); !own.empty()) settings.caFile = own;
  return settings;
}

// Passes a response's body on as it comes. It keeps the start, which the SDK reads back if that was an error's.
class SinkBuffer final : public std::stringbuf {
 public:
  explicit SinkBuffer(const ObjectStore::Sink& sink) : sink_(sink) {}

  bool is_error = false;       // Then the body is no part of the object.
  std::exception_ptr failure;  // The sink's. It must not unwind through libcurl.

 protected:
  std::streamsize xsputn(const char* data, std::streamsize size) override {
    constexpr std::streamsize kKeptBytes = 16'384;
    std::stringbuf::xsputn(data, std::min(size, kKeptBytes - (pptr() - pbase())));
    try {
      if (!failure && !is_error) sink_({data, static_cast<std::size_t>(size)});
    } catch (...) {
      failure = std::current_exception();
    }
    return size;
  }

 private:
  const ObjectStore::Sink& sink_;
};

// A request's body, without a copy.
class Body final : public Aws::IOStream {
 public:
  explicit Body(std::string_view bytes)
      : Aws::IOStream(nullptr),
        // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the SDK only reads it.
        buffer_(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())), bytes.size()) {
    rdbuf(&buffer_);
  }

 private:
  Aws::Utils::Stream::PreallocatedStreamBuf buffer_;
};

class S3Store final : public ObjectStore {
 public:
  // Setting up the SDK takes as long as joining the group, so a worker does both at once.
  explicit S3Store(S3Location location)
      : location_(std::move(location)), set_up_(std::async(std::launch::async, [this] { set_up(); })) {}

  void put(const std::string& key, std::uint64_t bytes, const Source& source, const Cancelled& cancelled) override {
    if (bytes > kPartBytes) return put_in_parts(key, bytes, source, cancelled);
    auto request = about<model::PutObjectRequest>(key, cancelled);
    request.SetBody(std::make_shared<Body>(source(bytes)));
    check(client().PutObject(request), "write", key);
  }

  void get(const std::string& key, const Sink& sink, const Cancelled& cancelled) override {
    SinkBuffer buffer(sink);
    const Cancelled given_up = [&] { return buffer.failure || cancelled(); };
    auto request = about<model::GetObjectRequest>(key, given_up);
    request.SetResponseStreamFactory([&] { return Aws::New<Aws::IOStream>("millrace", &buffer); });
    request.SetHeadersReceivedEventHandler([&](const Aws::Http::HttpRequest*, Aws::Http::HttpResponse* response) {
      buffer.is_error = response->GetResponseCode() != Aws::Http::HttpResponseCode::OK;
    });
    const auto outcome = client().GetObject(request);
    if (buffer.failure) std::rethrow_exception(buffer.failure);
    check(outcome, "read", key);
  }

  std::map<std::string, std::uint64_t> list(const std::string& folder, const Cancelled& cancelled) override {
    const std::string prefix = location_.prefix + folder;
    auto request = in_bucket<model::ListObjectsV2Request>(cancelled);
    request.SetPrefix(prefix);
    std::map<std::string, std::uint64_t> sizes;
    for (std::size_t listed = 0; listed <= kMaxListed; ++listed) {
      const auto outcome = client().ListObjectsV2(request);
      check(outcome, "list", folder);
      for (const model::Object& object : outcome.GetResult().GetContents()) {
        if (object.GetKey().starts_with(prefix)) sizes[object.GetKey().substr(prefix.size())] = object.GetSize();
        ++listed;
      }
      if (!outcome.GetResult().GetIsTruncated()) return sizes;
      request.SetContinuationToken(outcome.GetResult().GetNextContinuationToken());
    }
    throw Error(fmt::format("{} holds more than {} objects", url(folder), kMaxListed));
  }

  void remove(const std::string& key, const Cancelled& cancelled) override {
    try {
      check(client().DeleteObject(about<model::DeleteObjectRequest>(key, cancelled)), "remove", key);
    } catch (const NotFound&) {
      // Google Cloud Storage says so, where S3 answers as if it had removed it.
    }
  }

 private:
  void set_up() {
    start_aws_sdk();
    const Aws::S3::S3ClientConfiguration settings = client_settings(location_, secret_);
    // Never the SDK's own chain, which would ask the instance's metadata service unbidden. STS is asked in the pod's
    // own region, which need not be the bucket's.
    const std::string own_region = environment_variable("AWS_REGION");
    keys_ =
        identity::aws_environment(own_region.empty() ? settings.region : own_region, identity::EnvironmentKeys::kUse);
    if (keys_) {
      client_.emplace(std::make_shared<KeyProvider>(keys_), nullptr, settings);
    } else if (location_.instance_metadata) {
      client_.emplace(std::make_shared<Aws::Auth::InstanceProfileCredentialsProvider>(), nullptr, settings);
    }
  }

  const Aws::S3::S3Client& client() const {
    std::shared_future<void>(set_up_).get();
    try {
      if (keys_) keys_();
    } catch (const identity::LoginError& error) {
      throw Error(fmt::format("there are no credentials for {}: {}", url(""), error.what()));
    }
    if (client_) return *client_;
    throw Error("there are no credentials for " + url("") +
                "; set spec.snapshots.secretName, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }

  [[nodiscard]] std::string url(const std::string& key) const {
    return fmt::format("s3://{}/{}{}", location_.bucket, location_.prefix, key);
  }

  template <typename Request>
  [[nodiscard]] Request in_bucket(const Cancelled& cancelled) const {
    Request request;
    request.SetBucket(location_.bucket);
    request.SetContinueRequestHandler([&cancelled](const Aws::Http::HttpRequest*) { return !cancelled(); });
    return request;
  }

  template <typename Request>
  [[nodiscard]] Request about(const std::string& key, const Cancelled& cancelled) const {
    auto request = in_bucket<Request>(cancelled);
    request.SetKey(location_.prefix + key);
    return request;
  }

  template <typename Outcome>
  void check(const Outcome& outcome, std::string_view doing, const std::string& key) const {
    if (outcome.IsSuccess()) return;
    const Aws::S3::S3Error& error = outcome.GetError();
    const int status = static_cast<int>(error.GetResponseCode());
    const std::string failed = fmt::format("could not {} {}", doing, url(key));
    // The store's own words about credentials can quote them.
    if (status == 401 || status == 403) {
      throw Error(fmt::format("{}: the store refused the credentials ({}); check the keys and the bucket's policy",
                              failed, error.GetExceptionName().substr(0, 100)));
    }
    if (error.GetErrorType() == Aws::S3::S3Errors::NO_SUCH_KEY) throw NotFound(url(key) + " is missing");
    const std::string message = fmt::format("{}: {}", failed, error.GetMessage().substr(0, 300));
    if (error.ShouldRetry() || status < 300 || status >= 500) throw Transient(message);
    throw Error(message);
  }

  void put_in_parts(const std::string& key, std::uint64_t bytes, const Source& source, const Cancelled& cancelled) {
    const auto created = client().CreateMultipartUpload(about<model::CreateMultipartUploadRequest>(key, cancelled));
    check(created, "write", key);
    const Aws::String& upload = created.GetResult().GetUploadId();
    try {
      model::CompletedMultipartUpload parts;
      int number = 1;
      for (std::uint64_t sent = 0; sent < bytes; sent += kPartBytes, ++number) {
        auto request = about<model::UploadPartRequest>(key, cancelled);
        request.WithUploadId(upload).WithPartNumber(number);
        request.SetBody(std::make_shared<Body>(source(std::min<std::uint64_t>(bytes - sent, kPartBytes))));
        const auto outcome = client().UploadPart(request);
        check(outcome, "write", key);
        parts.AddParts(model::CompletedPart().WithPartNumber(number).WithETag(outcome.GetResult().GetETag()));
      }
      auto request = about<model::CompleteMultipartUploadRequest>(key, cancelled);
      check(client().CompleteMultipartUpload(request.WithUploadId(upload).WithMultipartUpload(parts)), "write", key);
    } catch (const Error&) {
      const Cancelled never = [] { return false; };
      std::ignore =
          client().AbortMultipartUpload(about<model::AbortMultipartUploadRequest>(key, never).WithUploadId(upload));
      throw;
    }
  }

  S3Location location_;
  StoreSecret secret_;
  identity::AwsKeySource keys_;
  std::optional<Aws::S3::S3Client> client_;
  std::shared_future<void> set_up_;  // Of the two above. It is last, since its destructor waits.
};

}  // namespace

std::unique_ptr<ObjectStore> open_s3_store(const S3Location& location) { return std::make_unique<S3Store>(location); }

}  // namespace millrace::backup

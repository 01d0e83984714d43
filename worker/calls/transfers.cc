#include "worker/calls/transfers.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <stdexcept>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "common/base/authorities.h"
#include "common/base/units.h"
#include "worker/plan/call_request.h"

namespace millrace::calls {
namespace {

// Idle ones, for all steps together.
constexpr long kMostKeptConnections = 2L * topology::kMaxCallConcurrency;

template <auto kFree>
struct Free {
  void operator()(auto* handle) const { kFree(handle); }
};
using Easy = std::unique_ptr<CURL, Free<curl_easy_cleanup>>;
using Multi = std::unique_ptr<CURLM, Free<curl_multi_cleanup>>;
using HeaderList = std::unique_ptr<curl_slist, Free<curl_slist_free_all>>;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {
    if (number < 0) throw std::system_error(errno, std::generic_category(), "cannot set up the requests of `call`");
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

void check(CURLcode code) {
  if (code != CURLE_OK) throw std::runtime_error(fmt::format("libcurl: {}", curl_easy_strerror(code)));
}

void check(CURLMcode code) {
  if (code != CURLM_OK) throw std::runtime_error(fmt::format("libcurl: {}", curl_multi_strerror(code)));
}

Multi make_multi() {
  static const CURLcode kInitialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  check(kInitialised);
  Multi multi(curl_multi_init());
  if (!multi) throw std::bad_alloc();
  return multi;
}

HeaderList header_list(const topology::CallRequest& request, const Credentials& credentials) {
  HeaderList list;
  const auto add = [&list](const std::string& line) {
    curl_slist* const longer = curl_slist_append(list.get(), line.c_str());
    if (longer == nullptr) throw std::bad_alloc();
    if (!list) list.reset(longer);
  };
  // To libcurl, a name with a colon and no value means that it is to leave the header out.
  for (const auto& [name, value] : request.headers) {
    add(value.find_first_not_of(" \t") == std::string::npos ? name + ";" : name + ": " + value);
  }
  add("Expect:");
  if (!has_header(request, "Content-Type")) add("Content-Type:");
  if (!has_header(request, "Accept")) add("Accept: application/json, */*;q=0.5");
  if (!credentials.token.empty() && !has_header(request, "Authorization")) {
    add("Authorization: Bearer " + credentials.token);
  }
  return list;
}

void set_pem(CURL* easy, CURLoption option, const std::string& pem) {
  if (pem.empty()) return;
  curl_blob blob{const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_NOCOPY};
  check(curl_easy_setopt(easy, option, &blob));
}

}  // namespace

Credentials credentials_in(const identity::SecretData& secret) {
  using identity::text_in;
  Credentials credentials{text_in(secret, "token"),         text_in(secret, "username"), text_in(secret, "password"),
                          identity::authorities_in(secret), text_in(secret, "tls.crt"),  text_in(secret, "tls.key")};
  if (std::ranges::any_of(credentials.token, [](unsigned char byte) { return byte < ' ' || byte > '~'; })) {
    throw std::invalid_argument("its token is not one line of ASCII");
  }
  if (credentials.username.empty() && !credentials.password.empty()) {
    throw std::invalid_argument("it has a password and no username; give both");
  }
  if (!credentials.token.empty() && !credentials.username.empty()) {
    throw std::invalid_argument("it has both a token and a username; keep one");
  }
  if (credentials.certificate_pem.empty() != credentials.key_pem.empty()) {
    throw std::invalid_argument("it has only one of tls.crt and tls.key; give both");
  }
  if ((credentials.token + credentials.username + credentials.authorities_pem + credentials.key_pem).empty()) {
    throw std::invalid_argument("it has none of the keys token, username, ca.crt and tls.crt");
  }
  return credentials;
}

class Transfers::Impl {
 public:
  explicit Impl(MayReceive may_receive) : may_receive_(std::move(may_receive)) {
    watch(wakeup_.get(), CURL_POLL_IN);
    check(curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket));
    check(curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this));
    check(curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, on_timer));
    check(curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this));
    check(curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, kMostKeptConnections));
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    for (const auto& [easy, transfer] : running_) curl_multi_remove_handle(multi_.get(), easy);
  }

  void start(Attempt attempt, const Credentials& credentials) {
    Easy easy;
    if (idle_.empty()) {
      easy.reset(curl_easy_init());
      if (!easy) throw std::bad_alloc();
    } else {
      easy = std::move(idle_.back());
      idle_.pop_back();
    }
    CURL* const handle = easy.get();
    HeaderList headers = header_list(*attempt.request, credentials);
    Transfer& transfer = running_[handle] = {this, std::move(attempt), std::move(headers), std::move(easy)};
    set_request(transfer);
    set_credentials(handle, credentials);
    check(curl_multi_add_handle(multi_.get(), handle));
  }

  std::vector<Outcome> wait(Millis timeout_ms) {
    for (CURL* easy : std::exchange(resting_, {})) go_on(running_.at(easy));
    if (timer_at_) timeout_ms = std::clamp<Millis>(*timer_at_ - steady_clock_ms(), 0, timeout_ms);
    std::array<epoll_event, 256> events{};
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(timeout_ms));
    if (count < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category(), "epoll_wait");
    for (int index = 0; index < count; ++index) handle(events.at(static_cast<std::size_t>(index)));
    if (timer_at_ && *timer_at_ <= steady_clock_ms()) {
      timer_at_.reset();
      act(CURL_SOCKET_TIMEOUT, 0);
    }
    std::vector<Outcome> outcomes;
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
      outcomes.push_back(end(message->easy_handle, message->data.result));
    }
    return outcomes;
  }

  void wake() { ::eventfd_write(wakeup_.get(), 1); }

 private:
  struct Transfer {
    Impl* owner = nullptr;
    Attempt attempt;
    HeaderList headers;
    Easy easy;
    topology::CallAnswer answer;
    std::size_t refused_bytes = 0;  // While it rests.
    std::size_t granted_bytes = 0;  // Counted already, and not yet delivered.
  };

  static void set_request(Transfer& transfer) {
    const auto set = [&](CURLoption option, auto value) {
      check(curl_easy_setopt(transfer.easy.get(), option, value));
    };
    const topology::CallDefinition& call = *transfer.attempt.call;
    const topology::CallRequest& request = *transfer.attempt.request;
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_PROXY, "");
    // With HTTP/2, libcurl would buffer megabytes for each transfer that rests.
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(call.timeout_ms));
    set(CURLOPT_USERAGENT, "millrace");
    set(CURLOPT_HTTPHEADER, transfer.headers.get());
    set(CURLOPT_WRITEFUNCTION, on_data);
    set(CURLOPT_WRITEDATA, &transfer);
    if (call.method == "GET") return;
    set(CURLOPT_CUSTOMREQUEST, call.method.c_str());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body ? request.body->size() : 0));
    set(CURLOPT_POSTFIELDS, request.body ? request.body->data() : "");
  }

  void set_credentials(CURL* easy, const Credentials& credentials) const {
    if (!credentials.username.empty()) {
      check(curl_easy_setopt(easy, CURLOPT_USERNAME, credentials.username.c_str()));
      check(curl_easy_setopt(easy, CURLOPT_PASSWORD, credentials.password.c_str()));
    }
    const bool by_system = credentials.authorities_pem.empty() && !authorities_file_.empty();
    check(curl_easy_setopt(easy, CURLOPT_CAINFO, by_system ? authorities_file_.c_str() : nullptr));
    check(curl_easy_setopt(easy, CURLOPT_CAPATH, static_cast<const char*>(nullptr)));
    set_pem(easy, CURLOPT_CAINFO_BLOB, credentials.authorities_pem);
    set_pem(easy, CURLOPT_SSLCERT_BLOB, credentials.certificate_pem);
    set_pem(easy, CURLOPT_SSLKEY_BLOB, credentials.key_pem);
  }

  static std::size_t on_data(char* data, std::size_t /*one*/, std::size_t bytes, void* context) {
    Transfer& transfer = *static_cast<Transfer*>(context);
    if (transfer.answer.body.size() + bytes > topology::kMaxAnswerBytes) {
      transfer.answer.too_large = true;
      return CURL_WRITEFUNC_ERROR;
    }
    const std::size_t uncounted = bytes - std::min(bytes, transfer.granted_bytes);
    if (uncounted > 0 && !transfer.owner->may_receive_(transfer.attempt.id, uncounted)) {
      transfer.refused_bytes = uncounted;
      transfer.owner->resting_.push_back(transfer.easy.get());
      return CURL_WRITEFUNC_PAUSE;
    }
    transfer.granted_bytes -= bytes - uncounted;
    transfer.answer.body.append(data, bytes);
    return bytes;
  }

  // It asks first, since waking a transfer only to have it rest again would keep this thread spinning.
  void go_on(Transfer& transfer) {
    if (!may_receive_(transfer.attempt.id, transfer.refused_bytes)) return resting_.push_back(transfer.easy.get());
    transfer.granted_bytes += std::exchange(transfer.refused_bytes, 0);
    // If this fails, the transfer ends, and libcurl reports that as for any other.
    curl_easy_pause(transfer.easy.get(), CURLPAUSE_CONT);
  }

  static int on_socket(CURL* /*easy*/, curl_socket_t socket, int what, void* context, void* /*of_socket*/) {
    static_cast<Impl*>(context)->watch(socket, what);
    return 0;
  }

  static int on_timer(CURLM* /*multi*/, long timeout_ms, void* context) {
    static_cast<Impl*>(context)->timer_at_ =
        timeout_ms < 0 ? std::nullopt : std::optional(steady_clock_ms() + timeout_ms);
    return 0;
  }

  // A socket that cannot be watched lets its transfer time out.
  void watch(int socket, int what) {
    epoll_event event{
        .events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) | ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
        .data = {.fd = socket}};
    if (event.events == 0) {
      ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
    } else if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0) {
      ::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket, &event);
    }
  }

  void handle(const epoll_event& event) {
    if (event.data.fd == wakeup_.get()) {
      eventfd_t signals = 0;
      ::eventfd_read(wakeup_.get(), &signals);
      return;
    }
    act(event.data.fd, ((event.events & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                           ((event.events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0) |
                           ((event.events & EPOLLERR) != 0 ? CURL_CSELECT_ERR : 0));
  }

  void act(curl_socket_t socket, int events) {
    int running = 0;
    check(curl_multi_socket_action(multi_.get(), socket, events, &running));
  }

  Outcome end(CURL* easy, CURLcode result) {
    auto ended = running_.extract(easy);
    Transfer& transfer = ended.mapped();
    std::erase(resting_, easy);
    Outcome outcome{transfer.attempt.id, std::move(transfer.answer)};
    long status = 0;
    const char* type = nullptr;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy, CURLINFO_CONTENT_TYPE, &type);
    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after);
    constexpr std::size_t kMaxTypeBytes = 256;
    outcome.answer.status = static_cast<int>(status);
    if (type != nullptr) outcome.answer.content_type = std::string_view(type).substr(0, kMaxTypeBytes);
    if (retry_after > 0) outcome.retry_after = std::min<Millis>(retry_after, kLongestRetryAfterMs / 1000) * 1000;
    if (outcome.answer.too_large) {
      outcome.answer.body.clear();
    } else if (result == CURLE_OPERATION_TIMEDOUT) {
      outcome.error = "none within " + spec::format_duration(transfer.attempt.call->timeout_ms);
    } else if (result != CURLE_OK) {
      outcome.error = curl_easy_strerror(result);
    }
    check(curl_multi_remove_handle(multi_.get(), easy));
    curl_easy_reset(easy);
    idle_.push_back(std::move(transfer.easy));
    return outcome;
  }

  MayReceive may_receive_;
  std::string authorities_file_ = system_authorities_file();
  Descriptor epoll_{::epoll_create1(EPOLL_CLOEXEC)};
  Descriptor wakeup_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::optional<Millis> timer_at_;
  std::vector<CURL*> resting_;
  Multi multi_ = make_multi();  // After what its callbacks use.
  std::vector<Easy> idle_;
  std::unordered_map<CURL*, Transfer> running_;
};

Transfers::Transfers(MayReceive may_receive) : impl_(std::make_unique<Impl>(std::move(may_receive))) {}
Transfers::~Transfers() = default;

void Transfers::start(Attempt attempt, const Credentials& credentials) {
  impl_->start(std::move(attempt), credentials);
}
std::vector<Outcome> Transfers::wait(Millis timeout_ms) { return impl_->wait(timeout_ms); }
void Transfers::wake() { impl_->wake(); }

}  // namespace millrace::calls

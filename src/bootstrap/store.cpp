// Start-up through the caller's key-value store. In each round every rank sets one key; rank 0
// reads them all and sets one more, which the others read. The keys are:
//
//   ringfold/claim/RANK          ringfold/claim/all
//   ringfold/NONCE/ROUND/RANK    ringfold/NONCE/ROUND/all    NONCE is that of rank 0's claim
//   ringfold/failure

#include "base/errors.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/member.hpp"
#include "bootstrap/patience.hpp"
#include "bootstrap/protocol.hpp"

namespace ringfold::detail {
namespace {

constexpr const char* kFailureKey = "ringfold/failure";

// The first byte of a round's value. A rank that leaves puts its mark where its next record would
// go, so that it disturbs nobody unless there is another round.
constexpr char kPresent = '+';
constexpr char kLeft = '-';

[[noreturn]] void throw_conflict(const Error& conflict) {
  throw Error(conflict.code(),
              fmt::format("{}, and if the store holds keys of an earlier job, use a new prefix",
                          conflict.what()),
              conflict.culprit());
}

class StoreMember final : public Member {
 public:
  StoreMember(Store& store, int rank, int size, const JoinOptions& options)
      : Member(rank, size, options), store_(store), claim_(Claim::of_this_process(rank, size)) {}

  ~StoreMember() override {
    if (failed()) return;
    try {
      ++round_;
      set(rank() == 0 ? key_of_all() : key_of(rank()), std::string(1, kLeft));
    } catch (...) {
      // The store may rightly be gone once the last round is over.
    }
  }

 private:
  std::string meet() override {
    Patience patience(options().timeout);
    check_own_claim();
    set(key_of(rank()), encode(claim_));
    if (rank() == 0) {
      set(key_of_all(), encode(collect_claims(patience)));
    } else {
      check_size(decode_claim(await(key_of(0), patience)));
    }
    for (const std::string& bytes : decode_records(await(key_of_all(), patience), size())) {
      claims_.push_back(decode_claim(bytes));
    }
    check_is_own(claims_[rank()]);
    return (on_one_host(claims_) ? loopback_addresses().front() : default_address()).host();
  }

  std::vector<std::string> gather(std::string_view record) override {
    Patience patience(options().timeout);
    ++round_;
    set(key_of(rank()), kPresent + std::string(record));
    if (rank() != 0) return decode_records(unwrap(await(key_of_all(), patience), 0), size());
    std::vector<std::string> records{std::string(record)};
    for (int peer = 1; peer < size(); ++peer) {
      records.push_back(unwrap(await(key_of(peer), patience), peer));
    }
    set(key_of_all(), kPresent + encode(records));
    return records;
  }

  void announce(const Error& failure) override {
    if (!get(kFailureKey)) set(kFailureKey, encode(failure));
  }

  std::vector<std::string> collect_claims(Patience& patience) {
    std::vector<std::string> claims{encode(claim_)};
    for (int peer = 1; peer < size(); ++peer) {
      claims.push_back(await(key_of(peer), patience));
      check_size(decode_claim(claims.back()));
    }
    return claims;
  }

  void check_size(const Claim& other) const {
    const Claim both[] = {claim_, other};
    if (auto conflict = find_conflict(both)) throw_conflict(*conflict);
  }

  // A store cannot set a key only if it is absent, so a twin may overwrite it at any time.
  void check_own_claim() {
    if (const auto bytes = get(key_of(rank()))) check_is_own(decode_claim(*bytes));
  }

  void check_is_own(const Claim& found) const {
    if (found.nonce != claim_.nonce) throw_conflict(claimed_twice(found, claim_));
  }

  std::string unwrap(const std::string& value, int writer) const {
    if (!value.starts_with(kPresent)) throw left_early(claims_[writer]);
    return value.substr(1);
  }

  std::string await(const std::string& key, Patience& patience) {
    for (;; patience.pause()) {
      if (auto value = get(key)) return std::move(*value);
      if (const auto failure = get(kFailureKey)) throw decode_error(*failure);
      if (round_ == 0) check_own_claim();
      heed_interruption();
      if (patience.expired()) check_overdue(patience);
      // Rank 0 speaks for all, if it is there.
      if (patience.warning_due() && (rank() == 0 || !get(key_of(0)))) {
        const std::vector<int> missing = missing_ranks();
        if (!missing.empty()) warn_of_missing(log(), missing, patience.seconds_waited());
      }
    }
  }

  void check_overdue(const Patience& patience) {
    const std::vector<int> missing = missing_ranks();
    if (!missing.empty()) {
      throw timed_out(round_ == 0 ? Awaited::arrival : Awaited::record, missing,
                      patience.seconds_waited());
    }
    // The last rank may only just have come, so rank 0 has a moment to pass the records on.
    if (Clock::now() >= deadline_after(kAnswerTime, patience.deadline())) {
      throw timed_out(Awaited::record, std::array{0}, patience.seconds_waited());
    }
  }

  std::vector<int> missing_ranks() {
    std::vector<int> missing;
    for (int peer = 0; peer < size(); ++peer) {
      if (!get(key_of(peer))) missing.push_back(peer);
    }
    return missing;
  }

  std::string round_prefix() const {
    if (round_ == 0) return "ringfold/claim/";
    return fmt::format("ringfold/{:016x}/{}/", claims_[0].nonce, round_);
  }
  std::string key_of(int writer) const { return round_prefix() + std::to_string(writer); }
  std::string key_of_all() const { return round_prefix() + "all"; }

  void set(const std::string& key, std::string_view value) {
    try {
      store_.set(key, value);
    } catch (...) {
      fail_store("set", key);
    }
  }

  std::optional<std::string> get(const std::string& key) {
    std::optional<std::string> value;
    try {
      value = store_.get(key);
    } catch (...) {
      fail_store("get", key);
    }
    const std::size_t limit =
        (kMaxRecordBytes + sizeof(std::uint32_t)) * (key == key_of_all() ? size() : 1) + 1;
    if (value && value->size() > limit) {
      fail(ErrorCode::mismatch, "the store's \"{}\" is too long for a start-up record", key);
    }
    return value;
  }

  [[noreturn]] static void fail_store(std::string_view verb, std::string_view key) {
    const Error cause = current_error();
    // An exception of the caller's store is no fault in ringfold.
    fail(cause.code() == ErrorCode::internal ? ErrorCode::system : cause.code(),
         "the store failed to {} \"{}\": {}", verb, key, cause.what());
  }

  Store& store_;
  Claim claim_;
  std::vector<Claim> claims_;
  int round_ = 0;  // The claims are round 0.
};

}  // namespace

std::unique_ptr<Exchange> join_by_store(Store& store, int rank, int size,
                                        const JoinOptions& options) {
  auto member = std::make_unique<StoreMember>(store, rank, size, options);
  member->join();
  return member;
}

}  // namespace ringfold::detail

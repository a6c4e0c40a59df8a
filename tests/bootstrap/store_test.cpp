// What is particular to start-up through a store.

#include <algorithm>
#include <latch>
#include <set>

#include "tests/bootstrap/jobs.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using detail::join_by_store;

// Shows a test each key before it is used.
class WatchedStore final : public Store {
 public:
  using Watcher = std::function<void(std::string_view key)>;

  WatchedStore(Store& inner, Watcher on_set, Watcher on_get)
      : inner_(inner), on_set_(std::move(on_set)), on_get_(std::move(on_get)) {}

  void set(std::string_view key, std::string_view value) override {
    if (on_set_) on_set_(key);
    inner_.set(key, value);
  }

  std::optional<std::string> get(std::string_view key) override {
    if (on_get_) on_get_(key);
    return inner_.get(key);
  }

 private:
  Store& inner_;
  Watcher on_set_;
  Watcher on_get_;
};

}  // namespace

TEST_CASE("only rank 0 reads a key for each rank") {
  constexpr int kSize = 16;
  constexpr int kRounds = 3;
  MemoryStore shared;
  check_ranks(kSize, Ranks::threads, [&](int rank) {
    std::set<std::string> keys;
    WatchedStore store(shared, {}, [&](std::string_view key) { keys.emplace(key); });
    check_rounds(*join_by_store(store, rank, kSize, kPatient), kRounds);
    EXPECT(std::ssize(keys) <= (rank == 0 ? kSize : 1) * (kRounds + 1) + 3);
    for (const std::string& key : keys) {
      EXPECT(key.size() < 64 && std::all_of(key.begin(), key.end(), isgraph));
    }
  });
}

TEST_CASE("the keys of an earlier job are found on all ranks") {
  MemoryStore store;
  check_ranks(3, Ranks::threads,
              [&](int rank) { check_rounds(*join_by_store(store, rank, 3, kPatient)); });
  const int size = GENERATE(2, 3, 5);
  check_ranks(size, Ranks::threads, [&](int rank) {
    expect_error(ErrorCode::mismatch, "earlier job",
                 [&] { join_by_store(store, rank, size, kPatient); });
  });
}

TEST_CASE("twins that both find their key free are still caught") {
  const int twin = GENERATE(0, 1);
  MemoryStore shared;
  std::latch all_looked(3);
  check_ranks(3, Ranks::threads, [&](int index) {
    bool first = true;
    const auto on_set = [&](std::string_view) {
      if (std::exchange(first, false)) all_looked.arrive_and_wait();
    };
    WatchedStore store(shared, on_set, {});
    expect_blame(ErrorCode::mismatch, twin, "claimed twice",
                 [&] { join_by_store(store, index == 2 ? twin : index, 3, kPatient); });
  });
}

TEST_CASE("a value that is not ringfold's is refused") {
  MemoryStore store;
  store.set("ringfold/claim/1", "something else");
  CHECK(expect_error(ErrorCode::mismatch, "record", [&] {
          join_by_store(store, 0, 2, kPatient);
        }).culprit() == Error::kNoRank);
}

TEST_CASE("a value that is too long is refused") {
  MemoryStore store;
  store.set("ringfold/claim/1", std::string(2 * detail::kMaxRecordBytes, 'x'));
  CHECK_THROWS_WITH(join_by_store(store, 0, 2, kPatient), mentions("too long"));
}

TEST_CASE("an exception of the store keeps its text, on all ranks") {
  const bool on_get = GENERATE(false, true);
  MemoryStore shared;
  check_ranks(3, Ranks::threads, [&](int rank) {
    bool armed = rank == 1;
    const WatchedStore::Watcher trip = [&](std::string_view) {
      if (std::exchange(armed, false)) throw std::runtime_error("the database is asleep");
    };
    WatchedStore store(shared, on_get ? nullptr : trip, on_get ? trip : nullptr);
    const Error error = expect_error(ErrorCode::system, "the database is asleep",
                                     [&] { join_by_store(store, rank, 3, kPatient); });
    EXPECT(rank == 1 || error.culprit() == 1);
  });
}

TEST_CASE("a store may break after the last round, and may throw anything") {
  MemoryStore shared;
  bool broken = false;
  const auto trip = [&](std::string_view) {
    if (broken) throw 42;
  };
  WatchedStore store(shared, trip, trip);
  auto exchange = join_by_store(store, 0, 1, kPatient);
  broken = true;
  CHECK_NOTHROW(exchange.reset());
  expect_error(ErrorCode::system, "the store failed to get",
               [&] { join_by_store(store, 0, 1, kPatient); });
}

}  // namespace ringfold::test

// Start-up records pass through rank 0, which therefore knows who is missing.
#include "transports/mpi/exchange.hpp"

#include <algorithm>
#include <climits>
#include <functional>
#include <utility>

#include "base/errors.hpp"
#include "base/wire.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/member.hpp"
#include "bootstrap/patience.hpp"
#include "transports/mpi/posts.hpp"
#include "transports/mpi/transport.hpp"

namespace ringfold::detail::mpi {
namespace {

enum class News : std::uint8_t { records, failure };

class MpiExchange final : public Member {
 public:
  MpiExchange(std::shared_ptr<Post> post, const JoinOptions& options)
      : Member(post->rank(), post->size(), options), post_(std::move(post)) {}

  bool has_transport() const override { return true; }

  std::unique_ptr<transport::Transport> make_transport(const transport::Setup& setup) override {
    return mpi::make_transport(post_, setup);
  }

 private:
  std::string meet() override { return default_address().host(); }

  std::vector<std::string> gather(std::string_view record) override {
    return rank() == 0 ? collect_and_share(record) : hand_in(record);
  }

  std::vector<std::string> collect_and_share(std::string_view own) {
    std::vector<std::string> records(size());
    records[0] = own;
    std::vector<bool> heard(size());
    heard[0] = true;
    Patience patience(options().timeout);
    for (int missing = 1; missing < size();) {
      const std::vector<Letter> letters = await_letters(patience, missing);
      for (const Letter& letter : letters) {
        records[letter.peer] = open(letter).text();
        heard[letter.peer] = true;
      }
      while (missing < size() && heard[missing]) ++missing;
    }

    WireWriter all;
    all.value(News::records);
    for (const std::string& record : records) all.text(record);
    if (all.bytes().size() > INT_MAX) {
      fail(ErrorCode::unsupported, "the start-up records are too large for one MPI message");
    }
    // In turns, so that few copies exist at once. All must have left before MPI is left alone.
    constexpr int kAtOnce = 16;
    for (int peer = 1; peer < size(); ++peer) {
      send(peer, all);
      if ((peer % kAtOnce == 0 || peer == size() - 1) && !flush(options().timeout)) {
        note_missing_rank();
        fail(ErrorCode::timeout, "a rank has stopped receiving during start-up");
      }
    }
    return records;
  }

  std::vector<std::string> hand_in(std::string_view own) {
    send(0, WireWriter().value(News::records).text(own));
    // Rank 0 gives up first, and says whom it misses.
    Patience patience(std::min(options().timeout, kNoTimeout - kAnswerTime) + kAnswerTime);
    std::vector<Letter> letters = await_letters(patience, 0);
    // A failure may follow at once. It is for the next gather.
    std::move(letters.begin() + 1, letters.end(), std::back_inserter(arrived_));
    WireReader reader = open(letters.front());
    std::vector<std::string> records(size());
    for (std::string& record : records) record = reader.text();
    return records;
  }

  std::vector<Letter> await_letters(Patience& patience, int awaited) {
    while (arrived_.empty()) {
      if (keep_moving()) continue;
      heed_interruption();
      if (patience.expired()) {
        note_missing_rank();
        blame(ErrorCode::timeout, awaited,
              "has kept start-up waiting for {} s, which is the timeout",
              patience.seconds_waited());
      }
      if (patience.warning_due()) {
        log()(LogLevel::warn, "start-up has waited {} s for rank {}", patience.seconds_waited(),
              awaited);
      }
      patience.pause();
    }
    return std::exchange(arrived_, {});
  }

  // Throws the failure that the letter tells of, if any.
  WireReader open(const Letter& letter) {
    WireReader reader(letter.contents.text());
    if (reader.value<News>() == News::records) return reader;
    all_know_ = rank() != 0;
    const auto code = reader.value<ErrorCode>();
    const auto culprit = reader.value<int>();
    if (code == ErrorCode::timeout) note_missing_rank();
    throw Error(code, std::string(reader.text()), culprit);
  }

  void announce(const Error& failure) override {
    if (all_know_) return;
    WireWriter letter;
    letter.value(News::failure).value(failure.code()).value(failure.culprit()).text(failure.what());
    if (rank() != 0) send(0, letter);
    for (int peer = 1; rank() == 0 && peer < size(); ++peer) send(peer, letter);
    flush(kAnswerTime);
  }

  void send(int peer, const WireWriter& message) {
    post_->send({peer, Topic::start_up, Buffer(message.bytes())});
  }

  bool flush(std::chrono::milliseconds timeout) {
    for (const Patience patience(timeout); !post_->all_have_left();) {
      if (keep_moving()) continue;
      if (patience.expired()) return false;
      patience.pause();
    }
    return true;
  }

  // Several rounds between naps, since this also moves the program's own messages.
  bool keep_moving() {
    for (int round = 0; round < 16; ++round) {
      if (post_->progress(Topic::start_up, arrived_)) return true;
    }
    return false;
  }

  std::shared_ptr<Post> post_;
  std::vector<Letter> arrived_;
  bool all_know_ = false;
};

MPI_Comm usable_communicator(int fortran_communicator) {
  if (!is_entitled_thread()) {
    fail(ErrorCode::unsupported,
         "this thread may not call MPI: make the context on MPI's main thread, or initialise MPI "
         "with MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE");
  }
  MPI_Comm comm = library().from_fortran(fortran_communicator);
  if (comm == library().no_communicator) {
    fail(ErrorCode::invalid_argument, "the communicator is MPI_COMM_NULL");
  }
  if (comm == MPI_Comm{}) {
    fail(ErrorCode::invalid_argument, "{} is not the Fortran handle of an MPI communicator",
         fortran_communicator);
  }
  int is_inter = 0;
  check(library().Comm_test_inter(comm, &is_inter), "Comm_test_inter");
  if (is_inter != 0) {
    fail(ErrorCode::invalid_argument,
         "the communicator is an intercommunicator; merge it with MPI_Intercomm_merge");
  }
  return comm;
}

}  // namespace

std::unique_ptr<Exchange> join(int fortran_communicator, const JoinOptions& options) {
  auto exchange = std::make_unique<MpiExchange>(
      open_post(usable_communicator(fortran_communicator), options.timeout), options);
  exchange->join();
  return exchange;
}

}  // namespace ringfold::detail::mpi

#include "transports/mpi/posts.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "base/errors.hpp"
#include "bootstrap/patience.hpp"

namespace ringfold::detail::mpi {
namespace {

// How long closing waits for last letters to leave. Those that have not go with any later MPI call.
constexpr std::chrono::milliseconds kParting{200};

struct Registry {
  std::mutex mutex;
  // A broken post stays for ever, since MPI may still use its buffers.
  std::vector<std::shared_ptr<Post>> posts;
  bool watches_finalize = false;
};

// Never destroyed: MPI may be finalised after static destructors have run.
Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

std::atomic<bool> rank_is_missing{false};
pid_t initializing_process = 0;

// Returns whether no post is still closing.
bool tidy_all() noexcept {
  const std::lock_guard lock(registry().mutex);
  bool settled = true;
  std::erase_if(registry().posts, [&](const std::shared_ptr<Post>& post) {
    const Post::State state = post->tidy();
    settled &= state != Post::State::closing;
    return state == Post::State::freed;
  });
  return settled;
}

// Returns whether all other ranks have closed their posts too.
bool close_all(std::chrono::milliseconds timeout) noexcept {
  {
    const std::lock_guard lock(registry().mutex);
    for (const std::shared_ptr<Post>& post : registry().posts) post->begin_finalizing();
  }
  for (const Patience patience(timeout); !tidy_all(); patience.pause()) {
    if (patience.expired()) return false;
  }
  return true;
}

void close(Post& post) noexcept {
  post.close();
  const Patience patience(kParting);
  while (post.tidy() == Post::State::closing && !post.all_have_left() && !patience.expired()) {
    patience.pause();
  }
  tidy_all();
}

// MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF. It waits for all ranks anyway.
void watch_finalize() {
  const std::lock_guard lock(registry().mutex);
  if (registry().watches_finalize) return;
  const auto on_copy = [](MPI_Comm, int, void*, void*, void*, int* copied) {
    *copied = 0;
    return MPI_SUCCESS;
  };
  const auto on_delete = [](MPI_Comm, int, void*, void*) {
    close_all(kNoTimeout);
    return MPI_SUCCESS;
  };
  int key = 0;
  check(library().Comm_create_keyval(on_copy, on_delete, &key, nullptr), "Comm_create_keyval");
  check(library().Comm_set_attr(library().self, key, nullptr), "Comm_set_attr");
  registry().watches_finalize = true;
}

void await_all_ranks(MPI_Comm comm, std::chrono::milliseconds timeout) {
  MPI_Request request = library().no_request;
  check(library().Ibarrier(comm, &request), "Ibarrier");
  for (const Patience patience(timeout);; patience.pause()) {
    int done = 0;
    // Some MPIs advance a collective only on one test in several.
    for (int tests = 0; tests < 16; ++tests) {
      check(library().Test(&request, &done, MPI_STATUS_IGNORE), "Test");
      if (done != 0) return;
    }
    if (!patience.expired()) continue;
    note_missing_rank();
    fail(ErrorCode::timeout,
         "not all processes of the MPI communicator have started ringfold after {} s, which is the "
         "timeout",
         patience.seconds_waited());
  }
}

// Without MPI_Finalize the launcher ends the whole job, which after a failure is what is wanted.
void finalize_at_exit(int status, void*) {
  int finalized = 0;
  if (status != 0 || rank_is_missing || getpid() != initializing_process) return;
  if (library().Finalized(&finalized) != MPI_SUCCESS || finalized != 0) return;
  if (library().process.has_timed_out() && !close_all(kAnswerTime)) return;
  library().Finalize();
}

}  // namespace

std::shared_ptr<Post> open_post(MPI_Comm comm, std::chrono::milliseconds timeout) {
  // Splitting runs none of the program's attribute callbacks, as duplicating would, but it has no
  // timeout, so all ranks show first that they have come. The second round keeps a latecomer from
  // counting on ranks that have given up.
  await_all_ranks(comm, timeout);
  await_all_ranks(comm, timeout);
  tidy_all();
  MPI_Comm own = library().no_communicator;
  check(library().Comm_split(comm, 0, 0, &own), "Comm_split");
  const auto post = std::make_shared<Post>(own);
  watch_finalize();
  {
    const std::lock_guard lock(registry().mutex);
    registry().posts.push_back(post);
  }
  return {post.get(), [post](Post*) { close(*post); }};
}

void initialize() {
  const std::lock_guard lock(registry().mutex);
  int initialized = 0;
  check(library().Initialized(&initialized), "Initialized");
  if (initialized != 0) return;
  int level = 0;
  check(library().Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level), "Init_thread");
  initializing_process = getpid();
  if (on_exit(finalize_at_exit, nullptr) != 0) fail_system("on_exit");
}

void note_missing_rank() noexcept { rank_is_missing = true; }

}  // namespace ringfold::detail::mpi

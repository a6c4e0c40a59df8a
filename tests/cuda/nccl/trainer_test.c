/* A data-parallel trainer that knows only NVIDIA's headers. It fits a linear model, with gradients
 * from the host, and must end with the weights that one worker gets from all the samples.
 * The argument names a case; with none, it runs them all. */

#include <math.h>
#include <nccl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kRanks = 3, kShard = 16, kWeights = kRanks * kShard, kSamples = 64, kSteps = 8 };
enum { kSkipped = 77 };
static const double kRate = 1.5;

static void expect(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: expected %s (%s)\n", line, what, ncclGetLastError(NULL));
  _exit(1);
}
#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define CUDA(call) EXPECT((call) == cudaSuccess)
#define NCCL(call) EXPECT((call) == ncclSuccess)

typedef struct {
  double weights[kWeights];
  double gradient[kWeights];
  double loss;
  /* Which rank's samples this worker has. They go round the ring. */
  int batch;
  int next_batch;
} State;

typedef struct {
  int rank;
  ncclComm_t comm;
  cudaStream_t stream;
  State* host;
  State* device;
} Worker;

static double noise(unsigned index) {
  unsigned bits = (index + 1) * 2654435761U;
  bits = (bits ^ bits >> 15) * 2246822519U;
  return (double)(bits >> 16) / 32768 - 1;
}

static void set_first_weights(double* weights) {
  for (int i = 0; i < kWeights; ++i) weights[i] = noise(100000 + i);
}

/* Over a run of samples, whose labels come from weights that are all 1. */
static void find_gradient(State* state, int first, int samples) {
  memset(state->gradient, 0, sizeof state->gradient);
  state->loss = 0;
  for (int sample = first; sample < first + samples; ++sample) {
    double error = 0;
    for (int i = 0; i < kWeights; ++i)
      error += (state->weights[i] - 1) * noise(sample * kWeights + i);
    for (int i = 0; i < kWeights; ++i)
      state->gradient[i] += error * noise(sample * kWeights + i) / samples;
    state->loss += error * error / samples;
  }
}

static void descend(State* state, int first, int count) {
  for (int i = first; i < first + count; ++i) state->weights[i] -= kRate * state->gradient[i];
}

static int device_of(int rank) {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) _exit(kSkipped);
  return rank % devices;
}

static void hire(Worker* worker, int rank) {
  worker->rank = rank;
  CUDA(cudaSetDevice(device_of(rank)));
  CUDA(cudaStreamCreateWithFlags(&worker->stream, cudaStreamNonBlocking));
  CUDA(cudaMallocHost((void**)&worker->host, sizeof(State)));
  NCCL(ncclMemAlloc((void**)&worker->device, sizeof(State)));
  memset(worker->host, 0, sizeof(State));
  worker->host->batch = rank;
  if (rank == 0) set_first_weights(worker->host->weights);
}

static void dismiss(Worker* worker) {
  CUDA(cudaSetDevice(device_of(worker->rank)));
  NCCL(ncclMemFree(worker->device));
  CUDA(cudaFreeHost(worker->host));
  CUDA(cudaStreamDestroy(worker->stream));
}

/* Copies each state to its device, makes the calls in one group, and copies the states back. */
static void communicate(Worker* workers, int count, void (*calls)(Worker*)) {
  for (Worker* w = workers; w < workers + count; ++w)
    CUDA(cudaMemcpyAsync(w->device, w->host, sizeof(State), cudaMemcpyHostToDevice, w->stream));
  NCCL(ncclGroupStart());
  for (Worker* w = workers; w < workers + count; ++w) calls(w);
  NCCL(ncclGroupEnd());
  for (Worker* w = workers; w < workers + count; ++w) {
    CUDA(cudaMemcpyAsync(w->host, w->device, sizeof(State), cudaMemcpyDeviceToHost, w->stream));
    CUDA(cudaStreamSynchronize(w->stream));
  }
}

static void share_weights(Worker* w) {
  NCCL(ncclBcast(w->device->weights, kWeights, ncclDouble, 0, w->comm, w->stream));
}

static void average_gradients(Worker* w) {
  State* state = w->device;
  NCCL(ncclAllReduce(state->gradient, state->gradient, kWeights, ncclDouble, ncclAvg, w->comm,
                     w->stream));
  NCCL(ncclReduce(&state->loss, &state->loss, 1, ncclDouble, ncclAvg, 0, w->comm, w->stream));
}

static void average_own_shard(Worker* w) {
  double* gradient = w->device->gradient;
  NCCL(ncclReduceScatter(gradient, gradient + w->rank * kShard, kShard, ncclDouble, ncclAvg,
                         w->comm, w->stream));
}

static void join_shards_and_pass_batch(Worker* w) {
  State* state = w->device;
  NCCL(ncclSend(&state->batch, 1, ncclInt, (w->rank + 1) % kRanks, w->comm, w->stream));
  NCCL(ncclRecv(&state->next_batch, 1, ncclInt, (w->rank + kRanks - 1) % kRanks, w->comm,
                w->stream));
  NCCL(ncclAllGather(state->weights + w->rank * kShard, state->weights, kShard, ncclDouble, w->comm,
                     w->stream));
}

/* In even steps each worker updates only its shard of the weights. */
static void take_step(Worker* workers, int count, int step) {
  Worker* const end = workers + count;
  for (Worker* w = workers; w < end; ++w)
    find_gradient(w->host, w->host->batch * kSamples, kSamples);
  if (step % 2 == 1) {
    communicate(workers, count, average_gradients);
    for (Worker* w = workers; w < end; ++w) descend(w->host, 0, kWeights);
    return;
  }
  communicate(workers, count, average_own_shard);
  for (Worker* w = workers; w < end; ++w) descend(w->host, w->rank * kShard, kShard);
  communicate(workers, count, join_shards_and_pass_batch);
  for (Worker* w = workers; w < end; ++w) w->host->batch = w->host->next_batch;
}

static void train(Worker* workers, int count) {
  communicate(workers, count, share_weights);
  State alone;
  set_first_weights(alone.weights);
  double first_loss = 0;
  for (int step = 0; step < kSteps; ++step) {
    take_step(workers, count, step);
    find_gradient(&alone, 0, kRanks * kSamples);
    descend(&alone, 0, kWeights);
    if (step == 0) first_loss = alone.loss;
  }
  EXPECT(alone.loss < first_loss / 10);
  for (Worker* w = workers; w < workers + count; ++w) {
    for (int i = 0; i < kWeights; ++i) EXPECT(fabs(w->host->weights[i] - alone.weights[i]) < 1e-12);
    EXPECT(w->host->batch == (w->rank + (kRanks - 1) * kSteps / 2) % kRanks);
    EXPECT(w->rank != 0 || fabs(w->host->loss - alone.loss) < 1e-12);
    ncclResult_t state = ncclInternalError;
    NCCL(ncclCommGetAsyncError(w->comm, &state));
    NCCL(state);
  }
}

/* The id reaches the other processes through a pipe. */
static int id_pipe[2];

static void join(Worker* worker, int rank) {
  hire(worker, rank);
  ncclUniqueId id;
  if (rank == 0) {
    NCCL(ncclGetUniqueId(&id));
    for (int other = 1; other < kRanks; ++other)
      EXPECT(write(id_pipe[1], &id, sizeof id) == sizeof id);
  }
  close(id_pipe[1]);
  if (rank != 0) EXPECT(read(id_pipe[0], &id, sizeof id) == sizeof id);
  NCCL(ncclCommInitRank(&worker->comm, kRanks, id, rank));
}

static void train_as_process(int rank) {
  Worker worker;
  join(&worker, rank);
  train(&worker, 1);
  NCCL(ncclCommFinalize(worker.comm));
  NCCL(ncclCommDestroy(worker.comm));
  dismiss(&worker);
}

static void train_in_one_thread(int process) {
  (void)process;
  Worker workers[kRanks];
  int devices[kRanks];
  ncclComm_t comms[kRanks];
  for (int rank = 0; rank < kRanks; ++rank) {
    hire(&workers[rank], rank);
    devices[rank] = device_of(rank);
  }
  NCCL(ncclCommInitAll(comms, kRanks, devices));
  for (int rank = 0; rank < kRanks; ++rank) workers[rank].comm = comms[rank];
  train(workers, kRanks);
  for (int rank = 0; rank < kRanks; ++rank) NCCL(ncclCommDestroy(comms[rank]));
  for (int rank = 0; rank < kRanks; ++rank) dismiss(&workers[rank]);
}

/* The survivors learn of the death at their call, or else when their streams have drained. */
static void lose_a_worker(int rank) {
  Worker worker;
  join(&worker, rank);
  communicate(&worker, 1, average_gradients);
  if (rank == 1) _exit(0);
  double* gradient = worker.device->gradient;
  ncclResult_t state =
      ncclAllReduce(gradient, gradient, kWeights, ncclDouble, ncclSum, worker.comm, worker.stream);
  EXPECT(state == ncclSuccess || state == ncclRemoteError);
  CUDA(cudaStreamSynchronize(worker.stream));
  NCCL(ncclCommGetAsyncError(worker.comm, &state));
  EXPECT(state == ncclRemoteError && strstr(ncclGetLastError(worker.comm), "rank 1") != NULL);
  NCCL(ncclCommAbort(worker.comm));
  dismiss(&worker);
}

/* This process never calls CUDA, so that it may fork. Returns the worst exit status. */
static int run_processes(int count, void (*body)(int)) {
  EXPECT(pipe(id_pipe) == 0);
  fflush(NULL);
  for (int rank = 0; rank < count; ++rank) {
    const pid_t child = fork();
    EXPECT(child >= 0);
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(rank);
    exit(0);
  }
  close(id_pipe[0]);
  close(id_pipe[1]);
  int worst = 0;
  for (int status = 0; wait(&status) > 0;) {
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (worst == 0 || (worst == kSkipped && code != 0)) worst = code;
  }
  return worst;
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    int processes;
    void (*body)(int);
  } kCases[] = {{"processes", kRanks, train_as_process},
                {"one_thread", 1, train_in_one_thread},
                {"dead_worker", kRanks, lose_a_worker}};
  EXPECT(strstr(ncclGetErrorString(ncclInvalidUsage), "ringfold") != NULL);
  int ran = 0;
  for (size_t i = 0; i < sizeof kCases / sizeof *kCases; ++i) {
    if (argc > 1 && strcmp(argv[1], kCases[i].name) != 0) continue;
    const int status = run_processes(kCases[i].processes, kCases[i].body);
    if (status == kSkipped) {
      puts("SKIPPED: there is no CUDA device");
      return 0;
    }
    printf("%s: %s\n", kCases[i].name, status == 0 ? "passed" : "FAILED");
    if (status != 0) return 1;
    ++ran;
  }
  if (ran == 0) fprintf(stderr, "there is no case \"%s\"\n", argv[1]);
  return ran == 0 ? 2 : 0;
}

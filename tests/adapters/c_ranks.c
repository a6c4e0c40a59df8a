#include "c_ranks.h"

#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kMostEntries = 256 };

struct entry {
  char key[256];
  char value[8192];
  size_t size;
};

struct shared {
  pthread_mutex_t mutex;
  int arrivals;
  int entry_count;
  struct entry entries[kMostEntries];
};

static struct shared* shared;

void check(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: expected %s; the last error is \"%s\"\n", line, what,
          ringfold_last_error());
  _exit(1);
}

int last_error_has(const char* text) { return strstr(ringfold_last_error(), text) != NULL; }

void run_ranks(int size, void (*body)(int rank, int size)) {
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(shared != MAP_FAILED);
  pthread_mutexattr_t between_processes;
  pthread_mutexattr_init(&between_processes);
  pthread_mutexattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&shared->mutex, &between_processes);

  for (int rank = 0; rank < size; ++rank) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(rank, size);
    exit(0);
  }
  for (int ended = 0; ended < size; ++ended) {
    int status = 0;
    CHECK(wait(&status) > 0 && status == 0);
  }
}

static int store_set(void* user, const char* key, const void* value, size_t size) {
  struct shared* store = user;
  pthread_mutex_lock(&store->mutex);
  CHECK(store->entry_count < kMostEntries);
  struct entry* entry = &store->entries[store->entry_count++];
  CHECK(strlen(key) < sizeof entry->key && size <= sizeof entry->value);
  memcpy(entry->key, key, strlen(key) + 1);
  memcpy(entry->value, value, size);
  entry->size = size;
  return pthread_mutex_unlock(&store->mutex);
}

static int store_get(void* user, const char* key, void* value, size_t capacity, int64_t* size) {
  struct shared* store = user;
  pthread_mutex_lock(&store->mutex);
  *size = -1;
  for (int i = 0; i < store->entry_count; ++i) {
    const struct entry* entry = &store->entries[i];
    if (strcmp(entry->key, key) != 0) continue;
    *size = (int64_t)entry->size;
    if (entry->size <= capacity) memcpy(value, entry->value, entry->size);
  }
  return pthread_mutex_unlock(&store->mutex);
}

ringfold_store shared_store(void) {
  ringfold_store store = RINGFOLD_STORE_INIT;
  store.user = shared;
  store.set = store_set;
  store.get = store_get;
  return store;
}

void meet(int size) {
  for (int own = 1, arrivals = 0; arrivals < size; own = 0) {
    usleep(200);
    pthread_mutex_lock(&shared->mutex);
    arrivals = shared->arrivals += own;
    pthread_mutex_unlock(&shared->mutex);
  }
}

ringfold_options on_loopback(void) {
  ringfold_options options = RINGFOLD_OPTIONS_INIT;
  options.interface_name = "lo";
  options.timeout_ms = 60000;
  return options;
}

int free_port(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  const int holder = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(holder, (struct sockaddr*)&address, length) == 0);
  CHECK(getsockname(holder, (struct sockaddr*)&address, &length) == 0);
  close(holder);
  return ntohs(address.sin_port);
}

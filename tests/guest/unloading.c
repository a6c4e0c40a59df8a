/* Unloads the library while its thread is at work, then lives on, forks and exits. */
#define _POSIX_C_SOURCE 200809L

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ringfold/ringfold.h"

#define FOUND(name) (*(__typeof__(&(name)))dlsym(library, #name))

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s failed\n", what);
  exit(1);
}

int main(int count, char** arguments) {
  void* library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  require(library != NULL, "loading");

  static char never[1];
  ringfold_context context = NULL;
  ringfold_comm world = NULL;
  ringfold_request request = NULL;
  require(FOUND(ringfold_context_from_environment)(NULL, &context) == RINGFOLD_OK &&
              FOUND(ringfold_context_world)(context, &world) == RINGFOLD_OK &&
              FOUND(ringfold_receive)(world, never, 1, RINGFOLD_INT8, 0, 0, NULL, NULL, &request) ==
                  RINGFOLD_OK,
          "starting a call");
  require(dlclose(library) == 0, "unloading");

  /* The thread wakes several times meanwhile. */
  const struct timespec pause = {0, 300000000};
  nanosleep(&pause, NULL);
  const pid_t child = fork();
  if (child == 0) return 0;
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "forking");
  return 0;
}

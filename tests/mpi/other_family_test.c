/* Poses as a running MPI of the family that the module was not built for. */
#include <dlfcn.h>
#include <ringfold/ringfold.h>
#include <stdio.h>
#include <string.h>

static const char* version = "";

RINGFOLD_API int MPI_Get_library_version(char* text, int* length) {
  *length = sprintf(text, "%s", version);
  return 0;
}

RINGFOLD_API int MPI_Initialized(int* flag) {
  *flag = 1;
  return 0;
}

RINGFOLD_API int MPI_Finalized(int* flag) {
  *flag = 0;
  return 0;
}

static int is_refused(ringfold_status status) {
  const char* message = ringfold_last_error();
  puts(message);
  return status == RINGFOLD_ERROR_UNSUPPORTED && strstr(message, version) != NULL &&
         strstr(message, "MPI_C_COMPILER") != NULL;
}

int main(int argc, char** argv) {
  ringfold_options options = RINGFOLD_OPTIONS_INIT;
  ringfold_context context = NULL;
  options.transport = "mpi";
  if (argc == 2) version = argv[1];
  return !(is_refused(ringfold_context_from_mpi_handle(0, NULL, &context)) &&
           is_refused(ringfold_context_from_environment(&options, &context)) &&
           dlsym(dlopen(NULL, RTLD_LAZY), "MPI_Init") == NULL);
}

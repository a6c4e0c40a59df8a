/* A C program that links the shipped libnccl.so.2 and nothing of CUDA's, and sees no device. */

#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "expected %s; the last error is \"%s\"\n", what, ncclGetLastError(NULL));
  exit(1);
}
#define EXPECT(condition) expect(condition, #condition)

static int names_the_cause(ncclResult_t result) {
  const char* message = ncclGetLastError(NULL);
  puts(message);
  return result == ncclUnhandledCudaError &&
         (strstr(message, "cudaErrorInsufficientDriver") || strstr(message, "cudaErrorNoDevice") ||
          strstr(message, "cudaErrorStubLibrary"));
}

int main(void) {
  setenv("RINGFOLD_IFNAME", "lo", 1);
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  EXPECT(strstr(ncclGetErrorString(ncclInvalidUsage), "ringfold") != NULL);

  int version = 0;
  EXPECT(pncclGetVersion(&version) == ncclSuccess && version / 100 == 228);
  ncclUniqueId id;
  EXPECT(ncclGetUniqueId(&id) == ncclSuccess);

  ncclComm_t comm = (ncclComm_t)&id;
  EXPECT(names_the_cause(ncclCommInitRank(&comm, 1, id, 0)) && comm == NULL);
  EXPECT(names_the_cause(ncclCommInitAll(&comm, 1, NULL)) && comm == NULL);
  void* memory = &id;
  EXPECT(names_the_cause(ncclMemAlloc(&memory, 64)) && memory == NULL);
  EXPECT(ncclAllReduce(memory, memory, 16, ncclFloat, ncclSum, comm, NULL) == ncclInvalidArgument);
  EXPECT(ncclCommDestroy(comm) == ncclSuccess);
  return 0;
}

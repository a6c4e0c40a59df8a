// A library with NCCL's names whose calls succeed and move no data. Its start-up fails if
// IDLE_NCCL_REFUSES is set. It reads no argument that it does not declare.

#include <cstdlib>

extern "C" {

int ncclGetVersion(int* version) {
  *version = 29'901;
  return 0;
}
const char* ncclGetErrorString() { return "it refuses"; }
int ncclCommInitRank() { return std::getenv("IDLE_NCCL_REFUSES") != nullptr ? 1 : 0; }
int ncclGetUniqueId() { return 0; }
int ncclCommDestroy() { return 0; }
int ncclCommAbort() { return 0; }
int ncclCommGetAsyncError() { return 0; }
int ncclGroupStart() { return 0; }
int ncclGroupEnd() { return 0; }
int ncclAllReduce() { return 0; }
int ncclReduce() { return 0; }
int ncclReduceScatter() { return 0; }
int ncclBroadcast() { return 0; }
int ncclAllGather() { return 0; }
int ncclSend() { return 0; }
int ncclRecv() { return 0; }
}

// Sizes beyond what an int holds, on two ranks.
#include <stdlib.h>

#include "scenario.h"

// Its period is prime, so that an offset which has wrapped shows.
static uint8_t byte_at(size_t at) { return at % 251; }

// Each count is an int, but their sum is not.
void huge_shares(void) {
  CHECK(world_size == 2);
  const int share = (1 << 30) + 8;
  const size_t total = 2 * (size_t)share;
  uint8_t* input = zeroed(total);
  uint8_t* output = zeroed(share);
  for (size_t at = 0; at < total; ++at) input[at] = byte_at(at) + world_rank;

  // Equal shares and unequal ones take different ways.
  for (int less = 0; less < 2; ++less) {
    const int counts[] = {share, share - less};
    const uint8_t* result = less ? input : output;
    TAKEN(MPI_Reduce_scatter, less ? MPI_IN_PLACE : input, less ? input : output, counts,
          MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD);
    const size_t before = world_rank * (size_t)share;
    for (int at = 0; at < counts[world_rank]; ++at) {
      CHECK(result[at] == (uint8_t)(2 * byte_at(before + at) + 1));
    }
  }
  free(input);
  free(output);
}

// MPI_Pack cannot take these bytes at once: rank 0's are a single item, and rank 1's are many.
void huge_items(void) {
  CHECK(world_size == 2);
  enum { kBlock = 1 << 20, kBlocks = 2049, kStride = kBlock + 8 };
  MPI_Datatype block;
  MPI_Datatype type;
  MPI_Type_contiguous(kBlock, MPI_BYTE, &block);
  if (world_rank == 0) {
    MPI_Type_create_hvector(kBlocks, 1, kStride, block, &type);
  } else {
    MPI_Type_create_resized(block, 0, kStride, &type);
  }
  MPI_Type_commit(&type);

  const size_t bytes = (size_t)kBlocks * kStride;
  for (int root = 0; root < 2; ++root) {
    uint8_t* buffer = zeroed(bytes);
    for (size_t at = 0; world_rank == root && at < bytes; ++at) buffer[at] = byte_at(at);
    TAKEN(MPI_Bcast, buffer, world_rank == 0 ? 1 : kBlocks, type, root, MPI_COMM_WORLD);
    for (size_t at = 0; world_rank != root && at < bytes; ++at) {
      CHECK(buffer[at] == (at % kStride < kBlock ? byte_at(at) : 0));
    }
    free(buffer);
  }
  MPI_Type_free(&block);
  MPI_Type_free(&type);
}

#include <ringfold/ringfold.h>
#include <stdio.h>

int main(void) {
  ringfold_context context = NULL;
  ringfold_comm world = NULL;
  int rank = 0;
  int32_t value = 0;
  ringfold_status status = ringfold_context_from_environment(NULL, &context);
  if (status == RINGFOLD_OK) status = ringfold_context_world(context, &world);
  if (status == RINGFOLD_OK) status = ringfold_comm_rank(world, &rank);
  value = rank + 1;
  if (status == RINGFOLD_OK) {
    status =
        ringfold_all_reduce(world, &value, &value, 1, RINGFOLD_INT32, RINGFOLD_SUM, NULL, NULL);
  }
  if (status == RINGFOLD_OK) {
    printf("rank %d has %d\n", rank, value);
  } else {
    fprintf(stderr, "%s\n", ringfold_last_error());
  }
  ringfold_comm_destroy(world);
  ringfold_context_destroy(context);
  return status;
}

// A profiler that is loaded first, and so hides the start and the end from the drop-in.
int PMPI_Init_thread(int* argc, char*** argv, int required, int* provided) __attribute__((weak));
int PMPI_Finalize(void) __attribute__((weak));

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Finalize(void) { return PMPI_Finalize(); }

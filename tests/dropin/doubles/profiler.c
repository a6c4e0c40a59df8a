// A profiler that is loaded first, and so hides MPI_Finalize from the drop-in.
int PMPI_Finalize(void) __attribute__((weak));

int MPI_Finalize(void) { return PMPI_Finalize(); }

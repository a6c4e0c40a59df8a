// Bcast, Allgather and Alltoall, with each rank laying out the same integers in its own way.
#include <stdlib.h>
#include <string.h>

#include "scenario.h"

// Every layout describes rows of this many integers.
enum { kRow = 6, kMostLayouts = 20, kHole = -1 };

typedef struct {
  MPI_Datatype type;
  int items_in_row;
  // These are in integers: from one row to the next, and where each of a row's lies.
  int stride;
  int places[kRow];
} Layout;

static Layout layouts[kMostLayouts];
static int layout_count;

static int is_derived(MPI_Datatype type) { return type != MPI_INT && type != MPI_2INT; }

static void add(Layout layout) {
  if (is_derived(layout.type)) MPI_Type_commit(&layout.type);
  CHECK(layout_count < kMostLayouts);
  layouts[layout_count++] = layout;
}

// Frees `type`.
static MPI_Datatype resized(MPI_Datatype type, int integers) {
  MPI_Datatype result;
  MPI_Type_create_resized(type, 0, integers * (MPI_Aint)sizeof(int), &result);
  if (is_derived(type)) MPI_Type_free(&type);
  return result;
}

static void make_layouts(void) {
  MPI_Datatype type;
  // One run of bytes.
  add((Layout){MPI_INT, 6, 6, {0, 1, 2, 3, 4, 5}});
  add((Layout){MPI_2INT, 3, 6, {0, 1, 2, 3, 4, 5}});
  MPI_Type_contiguous(3, MPI_INT, &type);
  add((Layout){type, 2, 6, {0, 1, 2, 3, 4, 5}});
  MPI_Type_create_hvector(3, 2, 2 * sizeof(int), MPI_INT, &type);
  add((Layout){type, 1, 6, {0, 1, 2, 3, 4, 5}});
  MPI_Type_create_struct(2, (int[]){4, 1}, (MPI_Aint[]){2 * sizeof(int), 6 * sizeof(int)},
                         (MPI_Datatype[]){MPI_INT, MPI_2INT}, &type);
  add((Layout){type, 1, 6, {2, 3, 4, 5, 6, 7}});

  // With holes, within items or between them.
  MPI_Type_vector(3, 2, 3, MPI_INT, &type);
  add((Layout){type, 1, 8, {0, 1, 3, 4, 6, 7}});
  add((Layout){resized(MPI_INT, 2), 6, 12, {0, 2, 4, 6, 8, 10}});
  MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){2, 3}, (int[]){1, 1}, MPI_ORDER_C, MPI_INT,
                           &type);
  add((Layout){type, 1, 12, {5, 6, 7, 9, 10, 11}});
  MPI_Type_create_subarray(2, (int[]){3, 3}, (int[]){2, 3}, (int[]){1, 0}, MPI_ORDER_C, MPI_INT,
                           &type);
  add((Layout){type, 1, 9, {3, 4, 5, 6, 7, 8}});

  // Without holes, so that sizes and extents look like one run, but in another order.
  MPI_Type_indexed(2, (int[]){2, 4}, (int[]){4, 0}, MPI_INT, &type);
  add((Layout){type, 1, 6, {4, 5, 0, 1, 2, 3}});
  MPI_Datatype swapped;
  MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &swapped);
  MPI_Type_contiguous(3, swapped, &type);
  add((Layout){type, 1, 6, {1, 0, 3, 2, 5, 4}});
  MPI_Type_dup(swapped, &type);
  add((Layout){type, 3, 6, {1, 0, 3, 2, 5, 4}});
  MPI_Type_free(&swapped);
  MPI_Datatype part;
  MPI_Type_vector(2, 1, 3, MPI_INT, &part);
  part = resized(part, 1);
  MPI_Type_contiguous(3, part, &type);
  MPI_Type_free(&part);
  add((Layout){resized(type, 6), 1, 6, {0, 3, 1, 4, 2, 5}});
  MPI_Type_vector(3, 2, -2, MPI_INT, &part);
  MPI_Type_create_hindexed(1, (int[]){1}, (MPI_Aint[]){4 * sizeof(int)}, part, &type);
  add((Layout){type, 1, 6, {4, 5, 2, 3, 0, 1}});
  MPI_Type_free(&part);
}

// A buffer of several shares, each of `rows` rows.
typedef struct {
  const Layout* layout;
  int rows;
  size_t length;
  int* data;
} Side;

static Side make_side(int layout, int rows, int shares) {
  Side side = {&layouts[layout % layout_count], rows};
  side.length = ((size_t)rows * shares + 1) * side.layout->stride;
  side.data = zeroed(side.length * sizeof(int));
  for (size_t at = 0; at < side.length; ++at) side.data[at] = kHole;
  return side;
}

static int items_of(Side side) { return side.rows * side.layout->items_in_row; }

static void write_share(Side side, int share, int message) {
  for (int at = 0; at < side.rows * kRow; ++at) {
    const size_t row = (size_t)share * side.rows + at / kRow;
    side.data[row * side.layout->stride + side.layout->places[at % kRow]] =
        (int)(noise(message, at) >> 33);
  }
}

// Holes count too. Frees both.
static void check_equal(Side found, Side expected) {
  CHECK(memcmp(found.data, expected.data, found.length * sizeof(int)) == 0);
  free(found.data);
  free(expected.data);
}

// Where MPI has both forms, they meet in one call.
#if MPI_VERSION >= 4
#define COPY(function, ...) \
  (world_rank == 1 ? TAKEN(function##_c, __VA_ARGS__) : TAKEN(function, __VA_ARGS__))
#else
#define COPY TAKEN
#endif

static void broadcast(int layout, int rows, int root) {
  const Side buffer = make_side(layout, rows, 1);
  const Side expected = make_side(layout, rows, 1);
  if (world_rank == root) write_share(buffer, 0, root);
  write_share(expected, 0, root);
  COPY(MPI_Bcast, buffer.data, items_of(buffer), buffer.layout->type, root, MPI_COMM_WORLD);
  check_equal(buffer, expected);
}

static void gather(int send_layout, int layout, int rows, int in_place) {
  const Side send = make_side(send_layout, rows, 1);
  const Side receive = make_side(layout, rows, world_size);
  const Side expected = make_side(layout, rows, world_size);
  write_share(in_place ? receive : send, in_place ? world_rank : 0, world_rank);
  for (int rank = 0; rank < world_size; ++rank) write_share(expected, rank, rank);
  COPY(MPI_Allgather, in_place ? MPI_IN_PLACE : send.data, in_place ? 0 : items_of(send),
       in_place ? MPI_DATATYPE_NULL : send.layout->type, receive.data, items_of(receive),
       receive.layout->type, MPI_COMM_WORLD);
  check_equal(receive, expected);
  free(send.data);
}

static void exchange(int send_layout, int layout, int rows, int in_place) {
  const Side send = make_side(send_layout, rows, world_size);
  const Side receive = make_side(layout, rows, world_size);
  const Side expected = make_side(layout, rows, world_size);
  for (int rank = 0; rank < world_size; ++rank) {
    write_share(in_place ? receive : send, rank, world_rank * world_size + rank);
    write_share(expected, rank, rank * world_size + world_rank);
  }
  COPY(MPI_Alltoall, in_place ? MPI_IN_PLACE : send.data, in_place ? 0 : items_of(send),
       in_place ? MPI_DATATYPE_NULL : send.layout->type, receive.data, items_of(receive),
       receive.layout->type, MPI_COMM_WORLD);
  check_equal(receive, expected);
  free(send.data);
}

// Over all shifts and steps, any two layouts meet: within a rank, and between neighbours.
static void try_layouts(int shift, int step, int rows) {
  describe("with shift %d, step %d and %d rows", shift, step, rows);
  const int layout = shift + step * world_rank;
  broadcast(layout, rows, shift % world_size);
  for (int in_place = 0; in_place < 2; ++in_place) {
    gather(layout + step, layout, rows, in_place);
    exchange(layout + step, layout, rows, in_place);
  }
}

static void broadcast_from_absolute_addresses(void) {
  describe("with MPI_BOTTOM");
  static double first;
  int second = 0;
  if (world_rank == 0) first = second = 7;
  MPI_Aint addresses[2];
  MPI_Get_address(&first, &addresses[0]);
  MPI_Get_address(&second, &addresses[1]);
  MPI_Datatype type;
  MPI_Type_create_struct(2, (int[]){1, 1}, addresses, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &type);
  MPI_Type_commit(&type);
  TAKEN(MPI_Bcast, MPI_BOTTOM, 1, type, 0, MPI_COMM_WORLD);
  CHECK(first == 7 && second == 7);
  MPI_Type_free(&type);
}

// MPI_SHORT_INT is predefined, yet has a hole.
static void broadcast_packed(void) {
  describe("with MPI_PACKED");
  struct {
    short value;
    int index;
  } pairs[2] = {{1, 2}, {3, 4}};
  if (world_rank == 0) {
    char packed[sizeof pairs];
    int bytes = 0;
    MPI_Pack(pairs, 2, MPI_SHORT_INT, packed, sizeof packed, &bytes, MPI_COMM_WORLD);
    TAKEN(MPI_Bcast, packed, bytes, MPI_PACKED, 0, MPI_COMM_WORLD);
    return;
  }
  memset(pairs, 0, sizeof pairs);
  TAKEN(MPI_Bcast, pairs, 2, MPI_SHORT_INT, 0, MPI_COMM_WORLD);
  CHECK(pairs[0].value == 1 && pairs[0].index == 2 && pairs[1].value == 3 && pairs[1].index == 4);
}

static void broadcast_nothing(void) {
  describe("with no bytes");
  MPI_Datatype empty;
  MPI_Type_contiguous(0, MPI_INT, &empty);
  MPI_Type_commit(&empty);
  TAKEN(MPI_Bcast, NULL, world_rank == 0 ? 0 : 5, world_rank == 0 ? MPI_INT : empty, 0,
        MPI_COMM_WORLD);
  MPI_Type_free(&empty);
}

void copies(void) {
  make_layouts();
  for (int shift = 0; shift < layout_count; ++shift) {
    for (int step = 0; step < layout_count; ++step)
      try_layouts(shift, step, 1 + (shift + step) % 2);
    try_layouts(shift, 1, 0);
    try_layouts(shift, 0, 1);
    try_layouts(shift, 5, shift % 5 == 0 ? 20001 : 30);
  }
  while (layout_count > 0) {
    if (is_derived(layouts[--layout_count].type)) MPI_Type_free(&layouts[layout_count].type);
  }
  broadcast_from_absolute_addresses();
  broadcast_packed();
  broadcast_nothing();
}

/* How a nest's loops are dealt out to threads. tiles.py and teams.py write the other side.
 *
 * Without a reduction, a block takes a *tile*: its x follows the inner loop, its y the next, and its
 * z all the others. Each thread takes a *batch* of elements, along y if there are two loops or more.
 *
 * With one, each iteration of the loops that are not reduced is a *point*, and has a *team* of
 * threads in one block. Whichever of the two follows the inner loop lies along x. Where points are
 * too few to fill the device, each is cut into *pieces* for several blocks. All of this depends only
 * on the sizes, and so does the order in which elements are combined. */
#include "queue.h"

enum { MOST_ALONG_Y = 65535, MOST_ALONG_Z = 64 }; /* blocks in a grid, and threads in a block */
enum { LEAST_RUN = 16, MOST_RUN = 256 }; /* of one thread's elements in a piece; long runs round badly */

static Word least(Word a, Word b) { return a < b ? a : b; }
static Word most(Word a, Word b) { return a > b ? a : b; }
static Word parts(Word count, Word size) { return (count + size - 1) / size; }

/* The least that is no smaller. */
static Word power_of_two(Word count) { return count > 1 ? 2LL << (63 - __builtin_clzll(count - 1)) : 1; }

static Grid for_elements(const Shape *shape, const Word *counts) {
    Word inner = shape->loop_count - 1, threads = shape->threads, length = counts[inner], planes = 1;
    if (!inner) return (Grid){parts(length, threads * shape->batch), 1, {threads, 1, 1}};
    for (Word loop = 0; loop < inner - 1; loop++) planes *= counts[loop];
    Word batches = parts(counts[inner - 1], shape->batch);
    if (!length || !batches || !planes) return (Grid){0};
    /* A tall tile lets a stencil's threads share most of what they read. */
    Word width = least(length, 2 * shape->warp), height = least(threads / width, batches);
    Word depth = least(least(threads / (width * height), planes), MOST_ALONG_Z);
    width = least(length, width * (threads / (width * height * depth)));
    Word across = parts(length, width), down = parts(batches, height);
    return (Grid){across * down * parts(planes, depth), 1, {width, height, depth}, .tiles = {across, down}};
}

static Grid for_teams(const Shape *shape, const Word *counts) {
    Word steps = 1, points = 1, by_rows = shape->reduced & 1, team;
    for (Word loop = 0; loop < shape->loop_count; loop++)
        *(shape->reduced >> (shape->loop_count - 1 - loop) & 1 ? &steps : &points) *= counts[loop];
    Word length = power_of_two(points == 1 && by_rows ? most(steps, 8 * shape->warp) : steps);
    if (shape->is_in_order) team = 1;
    else if (by_rows) team = least(most(least(length / 8, shape->warp), length / 32), shape->threads);
    else team = least(length / 8, shape->threads / least(power_of_two(points), shape->warp));
    team = most(team, 1);
    Word slots = shape->threads / team, groups = parts(points, slots);
    Word pieces = least(steps / (team * LEAST_RUN), shape->blocks / most(groups, 1));
    if (by_rows) pieces = most(pieces, least(parts(steps, team * MOST_RUN), MOST_ALONG_Y));
    pieces = shape->is_in_order ? 1 : most(pieces, 1);
    return (Grid){groups, pieces, {by_rows ? team : slots, by_rows ? slots : team, 1}, points};
}

Grid grid_of(const Shape *shape, const Word *counts) {
    return shape->reduced ? for_teams(shape, counts) : for_elements(shape, counts);
}

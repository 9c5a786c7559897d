#pragma once

// The numbers of the cost model (`cost/cost.hpp`). `tensorc_rates` measures the main ones on a device.

#include <cstdint>
#include <limits>
#include <variant>
#include <vector>

namespace tensorc::compiler {

/// How generated kernels fare. An operation is the simplest kind, such as one addition.
struct KernelRates {
  double share_of_peak = 0.3;
  double load_wait_operations = 0;  ///< What each term of a sum loses in waiting for its loads.
  double most_imbalance = 1;        ///< The factor by which the longest rows of a triangle may slow its kernel.
  double edge_tile_width = 32;      ///< A tile is computed whole even where a row of results ends within it.

  /// Vectors do not fit the rows of a product with fewer rows and columns than this, unless they are a power of two.
  std::int64_t ragged_below = 1;
  double ragged_traffic = 1;  ///< The factor on the bytes of such a product.

  /// A product with more rows and columns than this is summed in a tile of registers, which multiplies and adds at
  /// once.
  std::int64_t register_tiles_above = std::numeric_limits<std::int64_t>::max();
  std::int64_t cached_extent = 0;       ///< Its operands stay in the nearest cache up to this size.
  double cached_tile_operations = 0;    ///< What a term then costs beyond its own operations.
  double uncached_tile_operations = 0;  ///< The same for larger operands.
  double passes_per_row = 0;            ///< Over the large factor of a product with too few rows for that.
};

/// How a kernel over a batch of small matrices fares.
struct BatchRates {
  double threads_to_fill = 1;     ///< Those that keep one processor busy.
  double computing_time = 1;      ///< Against other generated code.
  double unhidden_share = 0;      ///< Of the shorter of computing and moving, what the longer does not hide.
  double routine_time = 1;        ///< Of the operations of a factorization, which have their operands in local memory.
  double spilt_routine_time = 2;  ///< The same, if they are in the workspace.
  double step_seconds = 0;        ///< For one that has to wait for the one before it.
};

/// How a CPU's dots fare. A time counts the multiply-adds that the library would do meanwhile, for one lane.
struct CpuTileRates {
  double bf16_speed = 2;          ///< Of dot products of bf16, if there are any, against f32.
  double load_time = 1.5;         ///< For a word of the right factor, which all vectors of rows in the registers share.
  double packing_time = 16;       ///< For a word of the left one.
  double staging_time = 4;        ///< For a word of the right one, which waits for memory, if a block copies it.
  double turned_store_time = 32;  ///< For a result that goes to many rows by turns.
  double scatter_time = 128;      ///< For one that is stored by itself.
  double cache_speed = 2;         ///< Of the last level, against memory.
  double point_time = 16;         ///< What a kernel usually does at a point beside its dots.
  double few_row_time = 1.5;      ///< For a term, where lanes run across the rows.
  double lane_sum_time = 4;       ///< To add up the lanes of a vector of such sums.
  double few_row_step_time = 60;  ///< For the running values of one such row, in each step.
};

/// How tile kernels fare.
/// The time that a term of a GPU's dot takes, in terms at the peak in f32: that of its instruction, and that for each
/// element that it has to load from shared memory or store there.
struct DotTimes {
  double term = 1;
  double element = 1;
};

struct GpuTileRates {
  DotTimes by_fma{};  ///< In terms at the peak of its own type.
  DotTimes on_f64{};  ///< On tensor cores, as are the rest.
  DotTimes on_halves{};
  DotTimes by_groups{};  ///< On halves, in a pipeline.
  DotTimes by_pieces{};  ///< All products of the pieces of f32.
};

struct TileRates {
  std::int64_t threads_to_fill = 1;  ///< Those that keep one processor busy.
  double unhidden_reading = 0;       ///< The share of the time to read a sweep's matrices that its dots do not hide.
  CpuTileRates cpu{};
  GpuTileRates gpu{};
};

/// How a GPU fares on a product that is staged in shared memory. Cycles are those of a multiprocessor, and for one
/// subgroup and one word unless they say otherwise.
struct StagingRates {
  double registers = 65536;  ///< Of a multiprocessor, as are the next two.
  double subgroups = 64;
  double shared_bytes = 210e3;
  double cycle_seconds = 1 / 1.7e9;

  double term_cycles = 0.215;
  double slice_cycles = 10;          ///< For any number of words.
  double read_cycles = 0.68;         ///< From shared memory, if all threads read different words.
  double write_cycles = 5.3;         ///< To it, with the fetching.
  double fetched_line_cycles = 0.4;  ///< For each cache line. One that is stored takes a whole cycle.
  double wait_cycles = 320;          ///< For a slice, if no other block fills them.
  double lone_term_cycles = 2.3;     ///< Likewise.

  /// The factors on the bytes of a tensor, and what each piece of it costs beyond them.
  double load_traffic = 0.85;
  double store_traffic = 0.75;
  double part_sector_traffic = 1.07;  ///< For the rest of a sector that a store does not fill.
  double load_piece_bytes = 4.5;
  double store_piece_bytes = 5.5;

  /// How the other ways fare on such a product.
  double copy_time = 1.25;           ///< Of a copy that permutes, against a plain one.
  double thin_batch_traffic = 1.6;   ///< The least factor on the bytes of the library's batches.
  double gathering_traffic = 2;      ///< The passes over its tensors that a kernel for matrices loses on permuted ones.
  double cpu_gathering_traffic = 4;  ///< The same on a CPU.
};

/// A GPU's BLAS, which picks among tiles, and sends them through the multiprocessors in waves.
struct TiledBlas {
  struct Tile {
    double rows;
    double columns;
    double speed;           ///< Against the best tile. It counts twice on halves.
    double start_up_steps;  ///< Its fixed cost, in steps along the sum.
  };

  std::vector<Tile> tiles;
  double f64_speed;  ///< Against f32, as are the next two.
  double tf32_speed;
  double half_speed;
  double half_start_up_steps;  ///< For any tile.
  double shortest_slice;       ///< Of a sum that is split among multiprocessors.
  double call_launches;        ///< A call's fixed cost on the device, in launches.
  double choice_launches;      ///< What the host takes to choose a kernel, which no call can beat.

  /// The last tiles of a triangle leave most of the GPU idle, for a share of the time of one tile of this side.
  std::int64_t triangle_tile;
  double trmm_tail;
  double syrk_tail;
  double f64_trmm_share;  ///< Of the whole product's time. It is over half, since trmm makes less of the matrix units.
};

/// A CPU's BLAS, which copies both operands into panels, and wakes its threads for all but small products.
struct PanelBlas {
  std::int64_t panel_rows;
  std::int64_t panel_columns;
  double threaded_above;  ///< In terms.
  double wake_seconds;    ///< For each thread, up to `most_woken`.
  int most_woken;
  double call_seconds;  ///< On one thread.
};

/// potrf and trsm, in which each row waits for the one before it.
struct LapackRates {
  double call_seconds = 0;
  double row_seconds = 0;
  double share_of_peak = 1;
  bool spreads_batches = false;  ///< Whether processors take different matrices, or all work on one at a time.
};

/// How scatters fare. Times are those of a whole GPU, or of one thread of a CPU.
struct ScatterRates {
  double update_seconds = 0;   ///< To combine one term with an element of memory,
  double update_bytes = 32;    ///< or this much of a slice.
  double cached_bytes = 0;     ///< Updates of more memory than this each go out to it.
  double sorting_seconds = 0;  ///< For one key, in one pass of a sort,
  double ranking_seconds = 0;  ///< and for each key that it is ranked against.
  double segment_seconds = 0;  ///< To find and start the sum of one element of the result, among sorted terms.
};

struct Rates {
  double bytes_per_second = 0;                                             ///< Of one processor.
  double most_bytes_per_second = std::numeric_limits<double>::infinity();  ///< Of all together.
  /// The peak: the library's rate on f32, for one multiprocessor of a GPU, or one lane of a CPU's thread.
  double flops_per_second = 0;

  KernelRates kernels{};
  BatchRates batches{};
  TileRates tiles{};
  StagingRates staging{};
  std::variant<PanelBlas, TiledBlas> blas{};
  double product_traffic = 1.1;  ///< The bytes that a tiled product moves, against each of its operands once.
  double triangle_launches = 0;  ///< The fixed cost of trmm and syrk beyond that of gemm, in launches.
  LapackRates lapack{};
  ScatterRates scatters{};
};

/// Those of a recent x86 server.
Rates cpu_rates();

/// Those of an H100.
Rates gpu_rates();

}  // namespace tensorc::compiler

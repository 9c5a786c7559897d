#include "compiler/rates.hpp"

namespace tensorc::compiler {

Rates cpu_rates() {
  return {.bytes_per_second = 12e9,
          .most_bytes_per_second = 120e9,
          .flops_per_second = 10e9,
          .kernels = {.ragged_below = 8,
                      .ragged_traffic = 2,
                      .register_tiles_above = 8,
                      .cached_extent = 64,
                      .cached_tile_operations = -0.75,
                      .uncached_tile_operations = 2,
                      .passes_per_row = 0.6},
          .batches = {.computing_time = 0.6, .unhidden_share = 0.3, .step_seconds = 1e-9},
          .tiles = {.unhidden_reading = 1},
          .blas = PanelBlas{.panel_rows = 4,
                            .panel_columns = 8,
                            .threaded_above = 1 << 18,
                            .wake_seconds = 2e-6,
                            .most_woken = 16,
                            .call_seconds = 2e-7},
          .triangle_launches = 10,
          .lapack = {.call_seconds = 3e-7, .row_seconds = 5e-8, .share_of_peak = 0.5, .spreads_batches = true},
          .scatters = {.update_seconds = 1e-9,
                       .cached_bytes = 1 << 20,
                       .sorting_seconds = 5e-9,
                       .ranking_seconds = 35e-12,
                       .segment_seconds = 5e-9}};
}

Rates gpu_rates() {
  // Large tiles have fewer others to hide their start behind.
  const std::vector<TiledBlas::Tile> tiles{
      {128, 256, 1, 56}, {256, 128, 1, 56}, {128, 128, 0.9, 56}, {64, 64, 0.68, 32}, {32, 32, 0.45, 32}};
  return {.bytes_per_second = 22e9,
          .flops_per_second = 390e9,
          .kernels = {.load_wait_operations = 3, .most_imbalance = 3, .ragged_below = 64, .ragged_traffic = 1.4},
          .batches = {.threads_to_fill = 256,
                      .unhidden_share = 0.15,
                      .routine_time = 1.5,
                      .spilt_routine_time = 60,
                      .step_seconds = 25e-9},
          .tiles = {.threads_to_fill = 256,
                    .gpu = {.by_fma = {0.9, 1.1},
                            .on_f64 = {0.8, 4},
                            .on_halves = {0.065, 1.2},
                            .by_groups = {0.015, 2},
                            .by_pieces = {0.17, 7}}},
          .blas = TiledBlas{.tiles = tiles,
                            .f64_speed = 1.2,
                            .tf32_speed = 7,
                            .half_speed = 14,
                            .half_start_up_steps = 256,
                            .shortest_slice = 512,
                            .call_launches = 1.5,
                            .choice_launches = 5,
                            .triangle_tile = 128,
                            .trmm_tail = 0.4,
                            .syrk_tail = 0.2,
                            .f64_trmm_share = 0.6},
          .triangle_launches = 4,
          .lapack = {.call_seconds = 15e-6, .row_seconds = 0.35e-6, .share_of_peak = 0.7},
          .scatters = {.update_seconds = 6e-12,
                       .update_bytes = 6,
                       .cached_bytes = 32 << 20,
                       .sorting_seconds = 55e-12,
                       .ranking_seconds = 0.9e-12,
                       .segment_seconds = 20e-12}};
}

}  // namespace tensorc::compiler

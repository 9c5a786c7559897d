find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

tensorc_layer(tensorc_ir USES fmt::fmt)
target_include_directories(tensorc_ir SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

#include "tools/tensorc/files/file_names.hpp"

#include <filesystem>

namespace tensorc::cli {
namespace {

/// Each has a blank on either side.
constexpr std::string_view foreign_endings =
    // Text and tables.
    " txt text tsv tab psv json jsonl ndjson json5 geojson yaml yml toml ini xml html htm md rst tex rtf pdf ps eps"
    " doc docx odt ppt pptx xls xlsx xlsm xlsb ods parquet pq feather arrow ipc orc avro arff libsvm svmlight db sql"
    " sqlite sqlite3 duckdb dta sav sas7bdat xpt rds rda rdata"
    // Arrays, models and serialized objects.
    " mat mtx mm rb hb h4 h5 hdf hdf4 hdf5 he5 h5ad loom nc nc4 cdf netcdf zarr n5 fits fit fts grib grib2 grb root "
    "asdf"
    " jld jld2 tns raw b2nd blosc pt pth pt2 ckpt onnx pb pbtxt tflite tfrecord tfrecords keras gguf ggml"
    " mlmodel caffemodel pkl pickle dill joblib msgpack cbor bson"
    // Pictures, volumes, meshes and sound.
    " png jpg jpeg jp2 jxl gif bmp tif tiff webp avif heic ico svg pbm pgm ppm pnm pfm exr hdr tga dcm nii nrrd mha mhd"
    " mrc vtk vti vtu ply stl obj pcd las gltf glb wav flac ogg mp3 aiff m4a mp4 avi mov mkv webm"
    // Archives and code.
    " zip tar gz tgz bz2 xz lzma lz4 zst 7z rar tc py pyc ipynb m jl r c h cc cpp hpp cu cl ll ptx wgsl js sh o so dll "
    "exe ";

}  // namespace

std::string lowercase(std::string_view text) {
  std::string small(text);
  for (char& letter : small) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return small;
}

std::optional<Format> format_named_by(std::string_view path) {
  if (has_ending(path, ".npy")) return Format::npy;
  if (has_ending(path, ".npz")) return Format::npz;
  if (has_ending(path, ".safetensors")) return Format::safetensors;
  if (has_ending(path, ".mtx")) return Format::matrix_market;
  if (has_ending(path, ".csv") || has_ending(path, ".tsv") || has_ending(path, ".txt")) return Format::table;
  return std::nullopt;
}

FileName split_key(const std::string& text) {
  for (std::size_t colon = text.size(); colon-- > 0;) {
    if (text[colon] != ':') continue;
    const std::optional<Format> format = format_named_by(text.substr(0, colon));
    if (format && (is_archive(*format) || format == Format::table) && !file_exists(text))
      return {text.substr(0, colon), text.substr(colon + 1)};
  }
  return {text, std::nullopt};
}

bool file_exists(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

std::optional<std::string> foreign_ending(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  const std::size_t dot = name.rfind('.');
  if (dot == std::string::npos || name.find(' ', dot) != std::string::npos) return std::nullopt;
  const bool is_known = foreign_endings.find(" " + lowercase(name.substr(dot + 1)) + " ") != std::string_view::npos;
  return is_known ? std::optional(name.substr(dot)) : std::nullopt;
}

}  // namespace tensorc::cli

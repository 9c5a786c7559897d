//! Records the folder that the library is installed in, so that a program finds it with no `LD_LIBRARY_PATH`.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn folder_from_pkg_config() -> Option<PathBuf> {
    let output = Command::new("pkg-config").args(["--variable=libdir", "tensorc"]).output().ok()?;
    let folder = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
    Some(folder.trim_end_matches('\n').replace("\\ ", " ").into())
}

fn main() {
    for variable in ["TENSORC_LIB_DIR", "PKG_CONFIG_PATH"] {
        println!("cargo:rerun-if-env-changed={variable}");
    }
    let folder = env::var_os("TENSORC_LIB_DIR").map(PathBuf::from).or_else(folder_from_pkg_config).unwrap_or_default();
    // Cargo runs this script in the crate's folder, which is not the one that a relative path was meant for.
    assert!(
        folder.is_absolute() || folder.as_os_str().is_empty(),
        "the library's folder is {folder:?}: give TENSORC_LIB_DIR or PKG_CONFIG_PATH as an absolute path"
    );
    println!("cargo:rustc-env=TENSORC_LIB_DIR={}", fs::canonicalize(&folder).unwrap_or(folder).display());
}

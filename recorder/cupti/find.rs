//! Where the user's CUPTI, NVRTC and cuBLAS may be. They are proprietary, so concbench brings none.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::SharedObject;

/// Tells the recorder, inside another program, where concbench is installed.
pub const PREFIX_VARIABLE: &str = "CONCBENCH_PREFIX";

/// Turing. A driver of CUDA 13.0 still runs Pascal and Volta, but CUDA 13's libraries lack them.
const OLDEST_IN_CUDA_13: u32 = 75;

const TOOLKIT_FOLDERS: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];
const PACKAGE_FOLDERS: [&str; 2] = ["site-packages", "dist-packages"];
/// The wheels of CUDA 13 share it.
const WHEEL_FOLDER: &str = "nvidia/cu13/lib";

/// One of NVIDIA's libraries, of CUDA 12 or 13.
pub struct Library {
    pub name: &'static str,
    pub needed_by: &'static str,
    /// Its file's name, without the version.
    pub file: &'static str,
    /// Names the one file to use.
    pub variable: &'static str,
    /// Its wheel's name, after `nvidia-`.
    pub wheel: &'static str,
    /// Whether this copy of it can work with a compute capability.
    pub knows_gpu: fn(SharedObject, u32) -> bool,
}

pub const CUPTI: Library = Library {
    name: "CUPTI",
    needed_by: "recording",
    file: "libcupti.so",
    variable: "CONCBENCH_CUPTI",
    wheel: "cuda-cupti",
    knows_gpu: cupti_knows_gpu,
};

/// One that cannot say is tried all the same.
fn cupti_knows_gpu(library: SharedObject, capability: u32) -> bool {
    type Ask = extern "C" fn(major: u32, minor: u32, is_supported: &mut i32) -> u32;
    // SAFETY: that is the function's type.
    let ask = unsafe { library.function::<Ask>(c"cuptiComputeCapabilitySupported") };
    let mut is_supported = 1;
    ask.is_none_or(|ask| ask(capability / 10, capability % 10, &mut is_supported) != 0 || is_supported != 0)
}

/// What a library has to work with, as far as that is known.
#[derive(Clone, Default)]
pub struct Target {
    /// 12080 for CUDA 12.8.
    pub driver_version: Option<i32>,
    /// Of each GPU that may be used: 70 for a V100.
    pub capabilities: Vec<u32>,
}

impl Target {
    /// The major versions that can serve, the best first.
    fn majors(&self) -> &'static [u32] {
        let too_old = self.capabilities.iter().filter(|&&capability| capability < OLDEST_IN_CUDA_13).count();
        if self.driver_version.is_some_and(|version| version < 13000) {
            &[12]
        } else if too_old == 0 {
            &[13, 12]
        } else if too_old < self.capabilities.len() {
            &[12, 13]
        } else {
            &[12]
        }
    }

    /// ` for sm_70`
    fn gpus(&self) -> String {
        let mut names: Vec<String> = self.capabilities.iter().map(|number| format!("sm_{number}")).collect();
        names.sort();
        names.dedup();
        if names.is_empty() { String::new() } else { format!(" for {}", names.join(" or ")) }
    }
}

impl Library {
    /// What to tell the user when [`Self::open`] finds none.
    pub fn why_not(&self, target: &Target) -> String {
        let Self { name, needed_by, variable, .. } = self;
        let gpus = target.gpus();
        let versions = if target.majors().contains(&13) { "12 or 13" } else { "12" };
        let missing = match env::var_os(variable) {
            Some(_) => format!(
                "{variable} names no {name}{gpus} that can be loaded. Unset it, and if there is no other"
            ),
            None => format!("there is no {name} {versions}{gpus}, which {needed_by} needs. To install it"),
        };
        format!("{missing}: {}", self.install_command(target))
    }

    fn install_command(&self, target: &Target) -> String {
        let wheel = self.wheel;
        match target.driver_version {
            _ if target.majors()[0] == 12 => format!("pip install nvidia-{wheel}-cu12"),
            Some(version) if version < 14000 => {
                format!("pip install 'nvidia-{wheel}==13.{}.*'", version % 1000 / 10)
            }
            _ => format!("pip install 'nvidia-{wheel}==13.*'"),
        }
    }

    /// Loads the first that serves the target. One that the process has comes first, since two would clash.
    pub fn open(&self, target: &Target) -> Option<SharedObject> {
        let serves = |library: &SharedObject| {
            target.capabilities.is_empty()
                || target.capabilities.iter().any(|&capability| (self.knows_gpu)(*library, capability))
        };
        if let Some(path) = env::var_os(self.variable) {
            return SharedObject::open(path).filter(serves);
        }
        let names: Vec<String> =
            target.majors().iter().map(|major| format!("{}.{major}", self.file)).collect();
        if let Some(library) = names.iter().filter_map(|name| SharedObject::loaded(name)).find(serves) {
            return Some(library);
        }
        for folder in self.folders() {
            let mut libraries = names.iter().filter_map(|name| SharedObject::open(folder.join(name)));
            if let Some(library) = libraries.find(serves) {
                return Some(library);
            }
        }
        None
    }

    fn folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for packages in packages_in_use() {
            folders.extend(self.wheel_folders(&packages));
        }
        // With no folder, the loader searches its own path.
        folders.push(PathBuf::new());
        for prefix in prefixes() {
            folders.extend(TOOLKIT_FOLDERS.map(|folder| prefix.join(folder)));
            for packages in packages_under(&prefix) {
                folders.extend(self.wheel_folders(&packages));
            }
        }
        folders
    }

    fn wheel_folders(&self, packages: &Path) -> [PathBuf; 2] {
        let of_cuda_12 = format!("nvidia/{}/lib", self.wheel.replace('-', "_"));
        [packages.join(WHEEL_FOLDER), packages.join(of_cuda_12)]
    }
}

/// The folders of Python packages from which this process has loaded something.
fn packages_in_use() -> Vec<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let mut found: Vec<PathBuf> = Vec::new();
    for line in String::from_utf8_lossy(&maps).lines() {
        let Some(start) = line.find('/') else { continue };
        for folder in Path::new(&line[start..]).ancestors() {
            let is_packages = PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name));
            if is_packages && !found.iter().any(|known| known == folder) {
                found.push(folder.to_owned());
            }
        }
    }
    found
}

/// Where a toolkit or a Python may be installed.
fn prefixes() -> Vec<PathBuf> {
    let variables = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
    let mut prefixes: Vec<PathBuf> = variables.iter().filter_map(env::var_os).map(PathBuf::from).collect();
    for programs in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        prefixes.extend(programs.parent().map(Path::to_owned));
    }
    prefixes.extend(env::var_os(PREFIX_VARIABLE).map(PathBuf::from).or_else(own_prefix));
    prefixes.extend(env::var_os("HOME").map(|home| Path::new(&home).join(".local")));
    prefixes.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    // A library is never taken from wherever the program happens to run.
    prefixes.retain(|prefix| prefix.is_absolute());
    prefixes
}

/// The environment that this executable is installed in. The wheel's `cupti` extra is there, and nothing
/// else points to it under pipx, or when it is not activated.
pub fn own_prefix() -> Option<PathBuf> {
    let executable = env::current_exe().ok()?;
    let programs = executable.parent().filter(|folder| folder.ends_with("bin"))?;
    programs.parent().map(Path::to_owned)
}

fn packages_under(prefix: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with("python3") {
            found.extend(PACKAGE_FOLDERS.map(|name| entry.path().join(name)));
        }
    }
    found.sort();
    found
}

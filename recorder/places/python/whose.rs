//! Whose a Python function is, and what its users call it.

/// Code in these folders is a library's, and not the user's own.
const PACKAGE_FOLDERS: [&str; 2] = ["/site-packages/", "/dist-packages/"];
const STANDARD_LIBRARY: [&str; 2] = ["/lib/python3", "/lib64/python3"];
/// So is what libraries generate: Inductor, Triton, TensorFlow's AutoGraph, PyG, and Hugging Face's hub.
const GENERATED: [&str; 6] = [
    "/torchinductor_",
    "/.triton/",
    "/__autograph_generated_file",
    "/torch_geometric.",
    "/torch_compile_cache/",
    "/transformers_modules/",
];
/// Inductor names a file by a hash, wherever its cache is.
const INDUCTOR_NAME_LENGTH: usize = 52;

/// How much a library's function says of what a thread is doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Telling {
    Usual,
    /// It runs a whole job, as a trainer's `fit` does.
    Loop,
    /// It is a model's, and says more than such a loop.
    Forward,
    /// It is a part of a training step that says more than whatever called it.
    Landmark,
}

const LOOPS: [&str; 6] = ["fit", "train", "validate", "evaluate", "test", "predict"];
const LANDMARKS: [(&str, &str); 5] = [
    ("torch/utils/data/dataloader.py", "__next__"),
    ("torch/optim/optimizer.py", "wrapper"),
    ("torch/_tensor.py", "backward"),
    ("torch/serialization.py", "save"),
    ("torch/serialization.py", "load"),
];

pub struct Function<'a> {
    pub path: &'a str,
    pub name: &'a str,
    /// With its class, from Python 3.11.
    pub qualified_name: Option<&'a str>,
}

impl Function<'_> {
    pub fn file(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(self.path)
    }

    /// `has_command` says that the program was given with `python -c`.
    pub fn is_users(&self, has_command: bool) -> bool {
        match self.path {
            // So are a dataclass's methods named, which are made inside a function.
            "<string>" => has_command && !self.qualified_name.unwrap_or(self.name).starts_with("__"),
            "<stdin>" => true,
            path if path.starts_with('<') => {
                path.starts_with("<ipython-input") || path.starts_with("<python-input")
            }
            _ => self.module().is_none() && !self.is_generated(),
        }
    }

    fn is_generated(&self) -> bool {
        let stem = self.file().trim_end_matches(".py");
        let is_hash = stem.len() == INDUCTOR_NAME_LENGTH
            && stem.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        is_hash || GENERATED.iter().any(|mark| self.path.contains(mark))
    }

    /// Its path within its folder of packages, as `torch/serialization.py`.
    fn module(&self) -> Option<&str> {
        if let Some((_, module)) = PACKAGE_FOLDERS.iter().find_map(|folder| self.path.rsplit_once(folder)) {
            return Some(module);
        }
        let (_, rest) = STANDARD_LIBRARY.iter().find_map(|folder| self.path.rsplit_once(folder))?;
        Some(rest.split_once('/')?.1)
    }

    /// A library's function as its manual has it: `torch.save`, or `Queue.get`. `None` for a private one, and
    /// for the wrappers that decorators make.
    pub fn public_name(&self) -> Option<String> {
        let module = self.module()?;
        // Every optimizer's step is inside this one's.
        if module == "torch/optim/optimizer.py" && self.name == "wrapper" {
            return Some("Optimizer.step".to_owned());
        }
        let qualified = self.qualified_name.unwrap_or(self.name);
        let is_private = self.name.starts_with('_') && !self.name.ends_with("__");
        if is_private || qualified.contains('<') {
            return None;
        }
        if qualified.contains('.') {
            return Some(qualified.to_owned());
        }
        let package = match module {
            "torch/nn/functional.py" => "torch.nn.functional",
            _ => module.split(['/', '.']).next()?,
        };
        Some(format!("{package}.{qualified}"))
    }

    pub fn telling(&self) -> Telling {
        match self.name {
            name if self.module().is_some_and(|module| LANDMARKS.contains(&(module, name))) => {
                Telling::Landmark
            }
            name if LOOPS.contains(&name) => Telling::Loop,
            "forward" => Telling::Forward,
            _ => Telling::Usual,
        }
    }

    /// Whether other threads run a backward pass for the one that is in it.
    pub fn is_backward(&self) -> bool {
        self.path.ends_with("/torch/autograd/__init__.py") && ["backward", "grad"].contains(&self.name)
    }

    /// PyTorch's profiler fails quietly when the recorder has CUPTI, so it is known by these functions.
    pub fn is_profiler(&self) -> bool {
        self.path.ends_with("/torch/profiler/profiler.py") && ["start", "step", "stop"].contains(&self.name)
    }
}

//! A module of the user's, as PTX or a cubin, and the kernels in it. Reading one needs no driver.

mod cubin;
mod ptx;

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use cpp_demangle::{DemangleOptions, Symbol};
use serde::{Deserialize, Serialize};

pub use self::{cubin::entries as cubin_entries, ptx::entries as ptx_entries};

/// What the driver loads. Plans compare their kernels often, so it is known by a hash.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Image {
    bytes: Arc<[u8]>,
    hash: u64,
}

impl Image {
    pub fn new(bytes: Vec<u8>) -> Self {
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        Self { bytes: bytes.into(), hash: hasher.finish() }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Eq for Image {}

impl Hash for Image {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({:016x})", self.hash)
    }
}

impl From<Image> for String {
    fn from(image: Image) -> Self {
        BASE64_STANDARD.encode(image.bytes)
    }
}

impl TryFrom<String> for Image {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self::new)
    }
}

/// A kernel that can be launched.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub symbol: String,
    /// As in the source, with its namespace and its template arguments.
    pub name: String,
    /// The bytes of each.
    pub parameters: Vec<u32>,
    /// For each thread. PTX does not say.
    pub registers: Option<u32>,
    /// The bytes of its `__shared__` variables, if the module tells.
    pub static_shared: Option<u32>,
    pub bounds: Bounds,
}

/// The launches that a kernel was compiled for. The driver refuses any other.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Bounds {
    /// A block has exactly this shape.
    pub threads: Option<[u32; 3]>,
    /// From `__launch_bounds__`: a block has at most the product of these.
    pub most_threads: Option<[u32; 3]>,
    /// From `__cluster_dims__`: the grid is made of whole clusters.
    pub cluster: Option<[u32; 3]>,
}

impl Entry {
    fn new(symbol: &str, parameters: Vec<u32>) -> Self {
        let name = demangle(symbol, DemangleOptions::new().no_params()).unwrap_or_else(|| symbol.to_owned());
        let bounds = Bounds::default();
        Self { symbol: symbol.to_owned(), name, parameters, registers: None, static_shared: None, bounds }
    }

    /// As C++ writes them. Only a mangled symbol tells them.
    pub fn parameter_types(&self) -> Option<Vec<String>> {
        let signature = demangle(&self.symbol, DemangleOptions::new())?;
        let (_, list) = signature.strip_suffix(')')?.rsplit_once('(')?;
        let mut types = vec![String::new()];
        let mut depth = 0;
        for letter in list.chars() {
            match letter {
                '<' => depth += 1,
                '>' => depth -= 1,
                // The parenthesis that was found is inside a type.
                ')' => return None,
                _ => {}
            }
            if letter == ',' && depth == 0 {
                types.push(String::new());
            } else {
                types.last_mut()?.push(letter);
            }
        }
        let types: Vec<String> = types.iter().map(|name| name.trim().to_owned()).collect();
        (types.len() == self.parameters.len()).then_some(types)
    }

    /// Whether `name` is its name, with or without its namespace.
    pub fn is_called(&self, name: &str) -> bool {
        let own = self.name.replace(' ', "");
        own.strip_suffix(&name.replace(' ', ""))
            .is_some_and(|before| before.is_empty() || before.ends_with("::"))
    }
}

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    // A plain name such as `f` would be read as a type.
    let symbol = Symbol::new(Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?).ok()?;
    symbol.demangle_with_options(&options.no_return_type()).ok()
}

//! Reading files as people save them, and writing files without losing any.

mod identity;
mod kind;
mod output_file;
mod outputs;
mod read;
mod standard;
mod write;

pub use identity::is_same_file;
pub use kind::{DRAFT_MARK, GENERATOR, Kind, RECORDING_MARK};
pub use output_file::OutputFile;
pub use outputs::Outputs;
pub use read::{GZIP, decode_text, has_ending, open, read_bytes, read_source, read_text};
pub use standard::{is_standard, named, print};
pub use write::{create, create_beside, gzip};

//! A document and its pictures as they should be. Nothing is written here.

use std::path::{Path, PathBuf};

use super::{
    markers::regions,
    quote,
    request::{Request, Timeline},
    select::select,
};
use crate::{
    base::{
        error::{Error, Result},
        files,
        units::MIB,
    },
    report::{svg, text::Slugs},
    results::Record,
};

/// Where pictures go, beside the document.
const PICTURES: &str = "timelines";
/// How much of a document's name goes into those of its pictures.
const LONGEST_PREFIX: usize = 60;
const SIZE_LIMIT: u64 = 64 * MIB;

pub struct Filled {
    pub regions: usize,
    pub pictures: Vec<Update>,
    pub document: Update,
}

/// A file as it should be.
pub struct Update {
    pub path: PathBuf,
    pub contents: String,
    /// The places at which it is not so now, for messages.
    pub stale: Vec<String>,
}

pub fn fill(path: &Path) -> Result<Filled> {
    let text = read_exactly(path)?;
    let regions = regions(&text).map_err(|mistake| error_at(path, mistake.line, mistake.why))?;
    let lines: Vec<&str> = text.split_inclusive('\n').collect();

    let mut filler = Filler { document: path, slugs: Slugs::default(), pictures: Vec::new() };
    let mut document = Update { path: path.to_owned(), contents: String::new(), stale: Vec::new() };
    let mut next_line = 0;
    for region in &regions {
        let body = filler.body(region.request).map_err(|why| error_at(path, region.open, &why))?;
        let body = laid_out_like(lines[region.open], &body);
        if body != lines[region.open + 1..region.close].concat() {
            document.stale.push(place(path, region.open));
        }
        document.contents += &lines[next_line..=region.open].concat();
        document.contents += &body;
        next_line = region.close;
    }
    document.contents += &lines[next_line..].concat();
    Ok(Filled { regions: regions.len(), pictures: filler.pictures, document })
}

/// The usual reader of text would lose the BOM and the line ends.
fn read_exactly(path: &Path) -> Result<String> {
    match String::from_utf8(files::read_bytes(path, SIZE_LIMIT)?) {
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Err(Error::Input(format!("{} must be saved as UTF-8", path.display()))),
    }
}

fn place(path: &Path, line: usize) -> String {
    format!("{}:{}", path.display(), line + 1)
}

fn error_at(path: &Path, line: usize, why: &str) -> Error {
    Error::Input(format!("{}: {why}", place(path, line)))
}

/// `body` with the indent and the line ending of the marker's line.
fn laid_out_like(marker: &str, body: &str) -> String {
    let indent = &marker[..marker.len() - marker.trim_start().len()];
    let ending = if marker.ends_with("\r\n") { "\r\n" } else { "\n" };
    let mut out = String::new();
    for line in body.lines() {
        if !line.is_empty() {
            out += indent;
        }
        out += line;
        out += ending;
    }
    out
}

struct Filler<'a> {
    document: &'a Path,
    slugs: Slugs,
    pictures: Vec<Update>,
}

impl Filler<'_> {
    fn folder(&self) -> &Path {
        self.document.parent().unwrap_or(Path::new(""))
    }

    /// What belongs between two markers.
    fn body(&mut self, request: &str) -> Result<String, String> {
        let request = Request::parse(request)?;
        let records = select(&request, self.folder())?;
        let needs_titles = records.iter().any(|record| record.experiment.name != records[0].experiment.name);

        let mut blocks = Vec::new();
        for record in &records {
            if needs_titles {
                blocks.push(quote::title(record));
            }
            blocks.push(quote::table(record, request.columns.as_ref().unwrap_or(&record.experiment.columns)));
            if let Some(kind) = request.timeline {
                let timeline = self.timeline(record, kind);
                blocks.push(
                    timeline.ok_or_else(|| format!("{} has no trace to draw", record.experiment.name))?,
                );
            }
            blocks.push(quote::provenance(record));
        }
        Ok(format!("\n{}\n", blocks.join("\n")))
    }

    fn timeline(&mut self, record: &Record, kind: Timeline) -> Option<String> {
        match kind {
            Timeline::Text => quote::timelines(record),
            Timeline::Svg => {
                let link = self.add_picture(record, svg::file(record)?);
                Some(quote::image(record, &link))
            }
        }
    }

    /// Gives the picture's link. Its name begins with the document's, which may share the folder.
    fn add_picture(&mut self, record: &Record, contents: String) -> String {
        let prefix = picture_prefix(files::named(self.document));
        let name = self.slugs.unique(&format!("{prefix} {}", record.experiment.name));
        let link = format!("{PICTURES}/{name}.svg");

        let path = self.folder().join(&link);
        let is_current = files::read_text(&path, SIZE_LIMIT).is_ok_and(|saved| saved == contents);
        let stale = if is_current { Vec::new() } else { vec![path.display().to_string()] };
        self.pictures.push(Update { path, contents, stale });
        link
    }
}

/// What a document's pictures are named after. A link keeps only some characters of a name, so where
/// it would lose any, a checksum of the whole name tells this document from the others of its folder.
fn picture_prefix(document: &Path) -> String {
    let stem = document.file_stem().unwrap_or_default().to_string_lossy();
    let kept = Slugs::default().unique(&stem.chars().take(LONGEST_PREFIX).collect::<String>());
    let name = document.file_name().unwrap_or_default();
    if name == format!("{kept}.md").as_str() {
        return kept;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(name.as_encoded_bytes());
    format!("{kept}-{:08x}", checksum.sum())
}

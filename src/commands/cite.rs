//! `concbench cite`: keeping the figures in documents true to saved results.

use std::path::{Path, PathBuf};

use super::console::{Ending, tell};
use crate::{
    base::{
        error::{Error, Result},
        files::{self, Kind, OutputFile, Outputs},
        units::count,
    },
    report::cite::{self, Filled, Update},
};

/// Fill marked regions of Markdown files with tables from saved results
#[derive(clap::Args)]
#[command(after_help = "A region, with paths from the document's folder:
  <!-- concbench: results/h100/pageable_memcpy.json variants=pageable,pinned timeline=text -->
  <!-- /concbench -->

Its options: experiments=A,B  variants=A,B  params=NAME=VALUE,…  columns=METRIC,…  timeline=text|svg

Examples:
  concbench cite README.md
  concbench cite README.md docs/findings.md --check")]
pub struct Args {
    /// Markdown files
    #[arg(value_name = "DOC", required = true)]
    pub documents: Vec<PathBuf>,
    /// Change nothing, and exit with 1 if a region or a picture is stale
    #[arg(long)]
    pub check: bool,
}

/// A picture or a document, with its file if it is to be written.
struct Claimed<'a> {
    update: &'a Update,
    file: Option<OutputFile>,
}

pub fn run(args: &Args) -> Result<Ending> {
    // Nothing is written until every document has been read without a mistake.
    let mut filled = Vec::new();
    for document in distinct(&args.documents) {
        filled.push(cite::fill(document)?);
    }
    let regions: usize = filled.iter().map(|document| document.regions).sum();
    if regions == 0 {
        return Err(Error::Input(
            "there is no region to fill; `concbench cite --help` shows how to mark one".to_owned(),
        ));
    }

    let state = if args.check { "stale" } else { "updated" };
    let mut is_any_stale = false;
    for Claimed { update, file } in claim_all(&filled, args.check)? {
        if let Some(file) = file {
            file.write(&update.contents)?;
        }
        for place in &update.stale {
            tell(&format!("{state}: {place}"));
            is_any_stale = true;
        }
    }

    if args.check && is_any_stale {
        tell("`concbench cite` without --check brings them up to date");
        return Ok(Ending::Different);
    }
    tell(&format!("{} up to date", count(regions, "region")));
    Ok(Ending::Done)
}

/// Each document once, however often and by whatever names it is given.
fn distinct(documents: &[PathBuf]) -> Vec<&Path> {
    let mut distinct: Vec<&Path> = Vec::new();
    for document in documents {
        if !distinct.iter().any(|other| files::is_same_file(document, other)) {
            distinct.push(document);
        }
    }
    distinct
}

fn claim_all(filled: &[Filled], only_check: bool) -> Result<Vec<Claimed<'_>>> {
    let mut outputs = Outputs::default();
    let mut claimed = Vec::new();
    for Filled { document, pictures, .. } in filled {
        for picture in pictures {
            let owner = format!("a picture of {}", document.path.display());
            let file = if only_check || picture.stale.is_empty() {
                outputs.keep(&owner, &picture.path)?;
                None
            } else {
                Some(outputs.claim(&owner, &picture.path, Kind::Picture)?)
            };
            claimed.push(Claimed { update: picture, file });
        }

        let owner = format!("the document {}", document.path.display());
        // A document from stdin is passed on whether or not it has changed.
        let needs_writing = !document.stale.is_empty() || files::is_standard(&document.path);
        let file = if only_check || !needs_writing {
            outputs.keep(&owner, &document.path)?;
            None
        } else {
            Some(outputs.claim_to_edit(&owner, &document.path)?)
        };
        claimed.push(Claimed { update: document, file });
    }
    Ok(claimed)
}

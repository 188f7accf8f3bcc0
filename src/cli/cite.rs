use std::path::PathBuf;

use super::{Ending, tell};
use crate::{
    cite,
    error::{Error, Result},
    files,
    units::count,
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
    documents: Vec<PathBuf>,
    /// Change nothing, and exit with 1 if a region or a picture is stale
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<Ending> {
    // Nothing is written until every document has been read without a mistake.
    let filled = args.documents.iter().map(|path| cite::fill(path)).collect::<Result<Vec<_>>>()?;
    let regions: usize = filled.iter().map(|document| document.regions).sum();
    if regions == 0 {
        return Err(Error::Input(
            "there is no region to fill; `concbench cite --help` shows how to mark one".to_owned(),
        ));
    }
    let updates: Vec<_> = filled.iter().flat_map(|document| &document.updates).collect();
    for update in &updates {
        if !args.check {
            files::replace(&update.path, update.contents.as_bytes())?;
        }
        update
            .places
            .iter()
            .for_each(|place| tell(&format!("{}: {place}", if args.check { "stale" } else { "updated" })));
    }
    if args.check && !updates.is_empty() {
        tell("`concbench cite` without --check brings them up to date");
        return Ok(Ending::Different);
    }
    tell(&format!("{} up to date", count(regions, "region")));
    Ok(Ending::Done)
}

use super::Ending;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args) -> Result<Ending> {
    Err(Error::Input("not built yet".to_owned()))
}
